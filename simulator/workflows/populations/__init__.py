"""`mindmeet evolve`: generations of players, selected on their payoffs."""
