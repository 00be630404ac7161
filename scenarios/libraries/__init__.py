"""Games and players from outside libraries."""

from scenarios.libraries.openspiel.solving import Exploitability, exploitability
from scenarios.libraries.pettingzoo.game import PettingZooGame
from scenarios.libraries.pettingzoo.policy import PolicyPlayer

__all__ = ["Exploitability", "PettingZooGame", "PolicyPlayer", "exploitability"]
