"""Melting Pot's embodied games, on DeepMind's engine."""
