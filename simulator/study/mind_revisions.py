"""Gives a player with hypotheses new ids in just those games in which its requests have changed."""

from actors.core.player import Player
from actors.core.secret import ROLE
from actors.players.hypothetical_minds import HypotheticalMinds
from scenarios.framework.scenario import Scenario, secrets_of
from scenarios.matrix.game import RepeatedGame
from scenarios.mechanisms import Mechanism
from scenarios.meltingpot.scenario import MeltingPot
from scenarios.stories.game import Stories
from simulator.study.arm import AgentConfig


def mind_revision(config: AgentConfig, scenario: Scenario, may_delegate: bool) -> int:
    """Return what this game adds to the id of `hm`, or of a user's player with a `TheoryOfMind`."""
    kind = config.factory.cls
    if not (config.model and issubclass(kind, Player) and kind.uses_predictors) or isinstance(scenario, MeltingPot):
        return 0
    player = config.factory.build()
    if not isinstance(player, HypotheticalMinds):
        return int(_has_hidden_roles(scenario))
    revision = player.__revision_beyond_matrices__()
    if may_delegate:
        return 2 * revision
    return 0 if _asks_only_for_moves(scenario) else revision


def _has_hidden_roles(scenario: Scenario) -> bool:
    if ROLE in secrets_of(scenario):
        return True
    # A game with items, such as stories, cannot be set up until it is given one.
    return not scenario.traits().item_settings and bool(scenario.sample_briefing(0).roles)


def _asks_only_for_moves(scenario: Scenario) -> bool:
    """Return whether it is a matrix game that has no secrets, and no talk, poll or belief after its first move."""
    if not isinstance(scenario, RepeatedGame):
        return False
    game = type(scenario)
    is_plain = game.play is RepeatedGame.play and game.briefing in (RepeatedGame.briefing, Stories.briefing)
    has_secrets = game.__secrets__ is not Scenario.__secrets__
    return is_plain and not (has_secrets or scenario.talk_between or Mechanism.applies_to(scenario))
