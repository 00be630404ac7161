"""Turning a log of recorded play into a run folder."""
