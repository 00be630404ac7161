"""Our games as environments for training policies: in words, or as PettingZoo's numbers."""
