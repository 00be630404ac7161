"""Defaults that a command shares with its Python function. They stand here since --help must not import that."""

FORK_TIMES = 10
TRAINING_EPISODES = 500
GRPO_STEPS, GRPO_GAMES, GRPO_SAMPLES = 50, 4, 4
