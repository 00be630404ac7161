"""Playing episodes: the orchestrator, its actors, and the calls to models and people."""
