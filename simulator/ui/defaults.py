"""Defaults that a command shares with its Python function. They stand here since --help must not import that."""

FORK_TIMES = 10
TRAINING_EPISODES = 500
