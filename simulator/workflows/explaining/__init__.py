"""Explaining a run folder by strategies, which a model may add to."""
