"""Our games as PettingZoo environments, for training policies."""
