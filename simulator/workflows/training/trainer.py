"""Splits a study's games, plays them under some guidance, and has the coach rewrite that."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from actors.answers.text import Statement
from actors.base.errors import InputError
from actors.base.random_streams import derive_seed
from actors.base.settings import settings_of
from actors.base.templates import render, templates
from actors.moderators.talkers import TrainedModerator
from scenarios.framework.experiment import RepeatedExperiment
from scenarios.framework.scenario import ScenarioContext, set_up
from scenarios.matrix.game import RepeatedGame
from scenarios.matrix.matrix import Matrix
from simulator.analysis.intervals import MIN_UNITS
from simulator.analysis.reading.episode import Episode
from simulator.runtime.options import Options
from simulator.study.loading.components import Component
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import Plan, plan_part
from simulator.study.study import Flag, Study
from simulator.workflows.session import Rewriting, Session, rewritten

_MAX_EPISODES = 200_000
_TEST_SHARE = 0.3
_VALIDATION_SHARE = 2 / 7
MINIBATCH_SIZE = 3
_GUIDANCE_WORDS = 150
# Episodes differ in cost, so this much more than their mean is kept back for each.
_COST_MARGIN = 1.25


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
            f"training needs {MIN_UNITS} games to test on and 4 others, and this study has {len(games)} in "
            "all. Use `stories`, `deal` with many seeds, or `ordinal --set game=1..144`."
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


class Reflection(Rewriting):
    """The coach rewrites the guidance."""

    _version = 1

    guidance: str = ""
    # Each is a game's score, and how it went.
    records: tuple[tuple[float, str], ...] = ()

    def rules(self, seat: int) -> str:
        return render(self, "train_role")

    def question(self) -> tuple[str, Statement]:
        text = render(self, "train_reflect", guidance=self.guidance, records=self.records)
        return text, Statement("guidance", _GUIDANCE_WORDS)


class Trainer:
    """Making one checks the study, and plays nothing. `start` is its plan without guidance."""

    def __init__(self, study: Study, out: Path, episodes: int, coach: str | None, options: Options) -> None:
        if study.moderator not in (None, "llm") or any("moderator" in table for table in (study.sweep, *study.arms)):
            raise InputError("training supplies the moderator. Remove it from the study.")
        self._study, self.episodes = study, episodes
        self.search_folder, self.test_folder = out / "search", out / "test"
        self.start = self._plan("")
        for key, refusal in self.start.unused.items():
            if key != f"models.{coach}":
                raise InputError(refusal)
        if not all(arm.scenario_config.factory.build().traits().has_talk for arm in self.start.arms):
            raise InputError("this study has no talk, so no guidance could matter. Set talk_rounds.")
        self.games = split(self.start)
        largest, validation = max(len(game.episodes) for game in self.games.training), size(self.games.validation)
        # The most episodes of one step of the search, and those of the test.
        self.step_size, self._test_size = 2 * MINIBATCH_SIZE * largest + validation, 2 * size(self.games.test)
        if type(episodes) is not int or episodes < validation + self.step_size:
            raise InputError(
                f"one step of the search may take {validation + self.step_size:,} episodes here, so give at "
                f"least as many, not {episodes!r}."
            )
        # The most that the search and the test play, as a multiple of `start`.
        self.times = (episodes + self._test_size) / (len(self.start.arms) * len(self.start.seeds))
        models = {**study.models, "coach": self.start.arms[0].recipe.models["moderator"]}
        self._coach = Study(scenario=Reflection, model=coach or "coach", models=models, base_folder=study.base_folder)
        samples = [*self.start.arms, *self._reflection_plan("", (), 0).arms]
        self.session = Session(options, [self.search_folder, self.test_folder], samples)

    def can_afford_a_step(self) -> bool:
        """Return whether the budget holds one more step of the search, and then the test."""
        budget, costs = self.session.options.budget, self.session.costs
        spent = sum(costs.values())
        ahead = _COST_MARGIN * spent / max(len(costs), 1) * (self.step_size + self._test_size)
        return budget is None or spent + ahead <= budget

    def play(self, guidance: str, games: Sequence[TrainingGame], folder: Path) -> list[list[Episode]]:
        """Return the episodes of each game under the guidance."""
        arms, seeds_by_arm = self._plan(guidance).arms, defaultdict(set)
        for arm, seed in (episode for game in games for episode in game.episodes):
            seeds_by_arm[arm].add(seed)
        # A run for each set of seeds, since a folder takes every arm of a run to be owed all of its seeds.
        arms_by_seeds = defaultdict(list)
        for arm, seeds in seeds_by_arm.items():
            arms_by_seeds[tuple(sorted(seeds))].append(arms[arm])
        played: dict[tuple[str, int], Episode] = {}
        for chosen_seeds, chosen_arms in arms_by_seeds.items():
            played |= self.session.play(Plan(chosen_arms, chosen_seeds, (), ()), folder)
        return [[played[arms[arm].condition, seed] for arm, seed in game.episodes] for game in games]

    def reflect(self, guidance: str, records: Sequence[tuple[float, str]], number: int) -> str | None:
        """Ask the coach to rewrite the guidance. Returns None if its reply is unusable."""
        (episode,) = self.session.play(self._reflection_plan(guidance, records, number), self.search_folder).values()
        return rewritten(episode) if episode.status == "ok" else None

    def _plan(self, guidance: str) -> Plan:
        label = f"guidance {digest(guidance)[:6]}" if guidance else "no guidance"
        moderator = Component("moderator", "trained", TrainedModerator, {"guidance": guidance}, title=label)
        planned = plan_part(dataclasses.replace(self._study, moderator=moderator))
        arms = [dataclasses.replace(arm, name=f"{label}, {arm.name}") for arm in planned.arms]
        return dataclasses.replace(planned, arms=arms)

    def _reflection_plan(self, guidance: str, records: Sequence[tuple[float, str]], number: int) -> Plan:
        settings = {"guidance": guidance, "records": records, "explanation_words": 100}
        if isinstance(address := self._study.sweep.get("model.base_url"), Flag):
            settings["model.base_url"] = address.text
        return plan_part(dataclasses.replace(self._coach, seeds=[number], set=settings))
