"""What every game is written against: `Scenario`, `Table`, and the record of who has seen what."""
