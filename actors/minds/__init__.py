"""Theory of mind: writing, scoring and using hypotheses about the other seats."""
