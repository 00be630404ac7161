"""The old place of `animate`."""

from scenarios.meltingpot.replay import animate

__all__ = ["animate"]
