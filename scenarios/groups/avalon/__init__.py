"""The Resistance: Avalon, and its bot."""
