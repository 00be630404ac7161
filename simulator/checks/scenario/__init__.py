"""Checking a scenario of one's own before paying for it: that it plays, repeats, keeps secrets and pays as it says."""
