"""Splits a study's games into training, validation and test sets."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from actors.base.errors import InputError
from actors.base.random_streams import derive_seed
from actors.base.settings import settings_of
from actors.base.templates import templates
from scenarios.framework.experiment import RepeatedExperiment
from scenarios.framework.scenario import ScenarioContext, set_up
from scenarios.matrix.game import RepeatedGame
from scenarios.matrix.matrix import Matrix
from simulator.analysis.intervals import MIN_UNITS
from simulator.study.plan import Plan

_MAX_EPISODES = 200_000
_TEST_SHARE = 0.3
_VALIDATION_SHARE = 2 / 7


class TrainingGame(NamedTuple):
    name: str
    # (the arm's index in the plan, the seed) of each of its episodes.
    episodes: tuple[tuple[int, int], ...]


class Split(NamedTuple):
    training: list[TrainingGame]
    validation: list[TrainingGame]
    test: list[TrainingGame]


def split(planned: Plan) -> Split:
    """Split the games by a hash of their names, which is the same in every run. Stories keep their own test split."""
    if len(planned.arms) * len(planned.seeds) > _MAX_EPISODES:
        raise InputError(f"training takes a study of at most {_MAX_EPISODES:,} episodes. Use fewer seeds.")
    episodes, declared_split = defaultdict(list), {}
    for (index, arm), seed in itertools.product(enumerate(planned.arms), planned.seeds):
        scenario = arm.scenario_config.factory.build()
        set_up(scenario, context := ScenarioContext(seed + arm.seed_offset, templates()))
        worst, best = scenario.u_star_range()
        if worst is None or best is None or best <= worst:
            raise InputError(
                f"training needs the worst and the best U* of each game, and {arm.name} has no such range."
            )
        if isinstance(scenario, RepeatedGame) and not arm.item:
            name = _canonical_name(scenario.matrix)
        else:
            settings = [f"{key}={v.text}" for key, v in arm.choices.items() if _defines_the_game(key, v.decides)]
            name = arm.item or context.item or ", ".join([arm.choices["scenario"].text, *settings])
        episodes[name].append((index, seed))
        declared_split[name] = arm.settings.get("story.split")
    games = [TrainingGame(name, tuple(episodes[name])) for name in sorted(episodes, key=derive_seed)]
    has_test_split = "test" in declared_split.values()
    free = [game for game in games if not (has_test_split and declared_split[game.name])]
    held_out = free[: max(round(_TEST_SHARE * len(free)), 0 if has_test_split else MIN_UNITS)]
    test = [game for game in games if has_test_split and declared_split[game.name] == "test"] + held_out
    rest = [game for game in games if game not in test]
    if len(test) < MIN_UNITS or len(rest) < 4:
        raise InputError(
            f"training needs {MIN_UNITS} games to test on and 4 others, and this study has {len(games)} in all. "
            "Use `stories`, `deal` with many seeds, or `ordinal --set game=1..144`."
        )
    validation_count = round(_VALIDATION_SHARE * len(rest))
    return Split(rest[validation_count:], rest[:validation_count], test)


def _canonical_name(matrix: Matrix) -> str:
    """Name a matrix so that swapping its seats or reversing its actions does not make it an unseen game."""
    swapped = tuple(tuple(cell[::-1] for cell in column) for column in zip(*matrix.payoffs, strict=True))
    ways = itertools.product((matrix.payoffs, swapped), (1, -1), (1, -1))
    return str(min([row[::across] for row in grid[::down]] for grid, down, across in ways))


def _defines_the_game(key: str, decides: list[str]) -> bool:
    """Return whether a setting makes a different game. More talk or more rounds of the same payoffs do not."""
    return decides == [key] and "." not in key and key not in settings_of(RepeatedExperiment)


def size(games: Sequence[TrainingGame]) -> int:
    return sum(len(game.episodes) for game in games)
