"""Finds out, before anything is spent, that a model which never samples would play the same games on many seeds."""

import itertools
import time
from collections.abc import Iterator

from actors.models.config import ModelConfig
from simulator.runtime.stand_in_model import StandInStyle
from simulator.runtime.trial_episode import TrialEpisode
from simulator.study.plan import Plan, models_of
from simulator.study.stored.backlog import Backlog

_SEEDS_TRIED = 12
_SECONDS = 2


def copy_warnings(planned: Plan, backlog: Backlog) -> Iterator[str]:
    """Play a few seeds of each game against a stand-in that does not sample either, and count the distinct games."""
    deadline, tried = time.monotonic() + _SECONDS, set[str]()
    for index in backlog.missing:
        arm = planned.arms[index]
        models = models_of([arm]).values()
        # Judging and coaching are played as scenarios too, but are no games.
        is_game = not arm.scenario_config.factory.cls.__module__.startswith("simulator.")
        if arm.scenario in tried or not is_game or not models or not all(map(_is_greedy, models)):
            continue
        tried.add(arm.scenario)
        games: list[frozenset[object]] = []
        for seed in itertools.islice(planned.seeds_of(index), _SEEDS_TRIED):
            if len(games) == len(set(games)) or time.monotonic() < deadline:
                episode, style = arm.episode(seed, 0, 0), StandInStyle(is_brief=True, is_greedy=True)
                trial = TrialEpisode(arm, episode, planned.original_replies, style, _SECONDS)
                if trial.error or not trial.calls or time.monotonic() > deadline + 2 * _SECONDS:
                    break
                games.append(frozenset(row["request"].messages for row in trial.call_rows))
        if len(set(games)) < len(games):
            yield (
                f"at temperature 0, seeds repeat the same games: in a trial of {arm.scenario}, {len(games)} seeds gave "
                f"only {len(set(games))} different ones. Every copy is paid for, but identical episodes count as one, "
                "so more seeds add no evidence. Leave model.temperature unset, or vary the wording or the stories"
            )


def _is_greedy(config: ModelConfig) -> bool:
    return config.temperature == 0 or config.extra_body.get("top_k") == 1
