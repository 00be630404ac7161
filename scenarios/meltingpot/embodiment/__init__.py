"""The code between a player and the engine: what it sees, what it remembers, and how it walks."""
