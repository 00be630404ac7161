"""The built-in moderators."""
