"""Werewolf and its bot."""
