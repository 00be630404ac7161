"""Arms as a run folder holds them: what is left to play, how they differ, and building them again."""
