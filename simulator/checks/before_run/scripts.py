"""Refusing, before a run, what only playing a game's script shows. No model is called, and nothing is stored."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from actors.base.errors import PACKAGES, EpisodeFailed, InputError
from actors.core.messages import Action, Ask
from actors.players.classic_bots import ClassicBot
from scenarios.mechanisms import Mechanism, MechanismGame
from scenarios.mechanisms.rounds import MEASURES
from simulator.runtime.trial_episode import TrialEpisode
from simulator.study.arm import Arm

_MAX_TRIALS = 20
_TRIAL_SECONDS = 5


def check_scripts(arms: Sequence[Arm], seed: int) -> None:
    """Raise InputError if a classic bot would have to guess what cooperation is, or a mechanism would not be played."""
    for arm in _distinct_games(arms, _has_classic_bot):
        _require_named_actions(arm, seed)
    for arm in _distinct_games(arms, _has_mechanism_in_own_game):
        _require_mechanism(arm, seed)


def _distinct_games(arms: Sequence[Arm], is_wanted: Callable[[Arm], bool]) -> list[Arm]:
    games = {
        (arm.scenario, repr(arm.scenario_config.factory.settings), *(p.factory.cls for p in arm.players)): arm
        for arm in arms
        if not (arm.origin or arm.item) and is_wanted(arm)
    }
    return list(games.values())[:_MAX_TRIALS]


def _has_classic_bot(arm: Arm) -> bool:
    return any(player.factory.cls is ClassicBot for player in arm.players)


def _has_mechanism_in_own_game(arm: Arm) -> bool:
    factory = arm.scenario_config.factory
    if not issubclass(factory.cls, MechanismGame) or factory.cls.play.__module__.partition(".")[0] in PACKAGES:
        return False
    game = factory.build()
    return isinstance(game, MechanismGame) and Mechanism.applies_to(game)


def _require_named_actions(arm: Arm, seed: int) -> None:
    """Play up to a bot's first move, unless the game lists its actions by name, which planning has checked."""
    rules = arm.scenario_config.factory.build().sample_briefing(0)
    if rules.is_giving or (rules.specs and all(isinstance(getattr(s, "actions", None), list) for s in rules.specs)):
        return
    refusals: list[InputError] = []

    class ProbingBot(ClassicBot):
        async def act(self, ask: Ask) -> Action:
            try:
                self.check_question(ask)
            except InputError as refusal:
                refusals.append(refusal)
            raise EpisodeFailed("the trial is over")

    players = [
        replace(player, factory=replace(player.factory, cls=ProbingBot)) if player.factory.cls is ClassicBot else player
        for player in arm.players
    ]
    TrialEpisode(replace(arm, players=players), arm.episode(seed, 0, 0), {}, seconds=_TRIAL_SECONDS)
    if refusals:
        raise InputError(f"in {arm.scenario}, {refusals[0]}")


def _require_mechanism(arm: Arm, seed: int) -> None:
    mechanism = arm.settings["mechanism"]
    trial = TrialEpisode(arm, arm.episode(seed, 0, 0), {}, seconds=_TRIAL_SECONDS)
    if not trial.error and MEASURES[mechanism] not in {row.name for row in trial.row["measures"]}:
        raise InputError(
            f"{arm.scenario} has a `play` of its own, which never applies mechanism={mechanism}. Play each round "
            "through a Mechanism, or drop that setting."
        )
