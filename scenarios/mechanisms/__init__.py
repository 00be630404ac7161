"""Mechanisms that can sustain cooperation in simultaneous moves: a mediator, a contract and punishment."""

from scenarios.mechanisms.rounds import Mechanism, MechanismGame, describe_mechanism, mechanism_cautions

__all__ = ["Mechanism", "MechanismGame", "describe_mechanism", "mechanism_cautions"]
