"""The language of hypotheses that can be run, and the search and planning over its rules."""
