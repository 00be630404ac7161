"""The statistics of stored runs, as numbers."""
