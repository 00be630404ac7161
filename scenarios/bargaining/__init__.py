"""Games in which seats with private values agree on a deal."""
