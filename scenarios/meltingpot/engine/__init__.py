"""Installing and driving DeepMind's engine."""
