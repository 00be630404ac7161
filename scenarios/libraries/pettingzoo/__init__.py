"""PettingZoo's environments as games, and trained policies as players."""
