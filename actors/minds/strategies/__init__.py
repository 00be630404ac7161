"""Strategies that explain recorded play: their library, what each would play, and the learner that weighs them."""
