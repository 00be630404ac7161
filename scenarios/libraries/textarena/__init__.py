"""TextArena's games, how each one's moves are written, and our corrections to them."""
