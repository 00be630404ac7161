"""Plays a study's games under some guidance, and has the coach rewrite it."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from actors.answers.text import Statement
from actors.base.errors import InputError
from actors.base.templates import render
from actors.moderators.talkers import TrainedModerator
from simulator.analysis.reading.episode import Episode
from simulator.runtime.options import Options
from simulator.study.loading.components import Component
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import Plan, plan_part
from simulator.study.study import Flag, Study
from simulator.workflows.session import Rewriting, Session, rewritten
from simulator.workflows.training.splits import TrainingGame, size, split

MINIBATCH_SIZE = 3
_GUIDANCE_WORDS = 150
# Episodes differ in cost, so this much more than their mean is kept back for each.
_COST_MARGIN = 1.25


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
    """Making one checks that the study can be trained on, and plays nothing. `start` is its plan without guidance."""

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
