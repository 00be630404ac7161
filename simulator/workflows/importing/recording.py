"""Plays a log's matches as episodes, so that they are stored as all others are."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast

import pyarrow as pa
from msgspec import structs

from actors.base.errors import InputError
from actors.base.settings import Factory
from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.scenario import Scenario
from scenarios.framework.table import Table
from scenarios.matrix.variations import VariedGame
from simulator.analysis.reading.subjects import without_ids
from simulator.runtime.playing import play
from simulator.store.folder import RunFolder
from simulator.store.schemas import Row
from simulator.study.arm import IMPORTED_LOG, Arm, AxisValue, StoredArm
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import stored_arm
from simulator.workflows.importing.matches import LoggedMatch

# Of the settings that all matrix games have, only these say anything of a game that was played elsewhere.
_KEPT = ("continuation", "noise")
_UNNAMED = "recorded"
# If this share of the matches are as long as the longest, that is the game's length, and the others broke off.
_FULL_LENGTH = 0.75


class RecordedGame(Scenario):
    """Enters one of `matches`, by the seed. Its players are never asked, since their moves are known."""

    _is_recording = True
    matches: ClassVar[Sequence[LoggedMatch]]

    def setup(self) -> None:
        self._match = self.matches[self.seed]
        self._game = copy.copy(self._match.condition.game)
        self._game.rounds = len(self._match.rounds)

    def rules(self, seat: int) -> str:
        return ""

    async def play(self, table: Table) -> str:
        match = self._match
        for moves in match.rounds:
            table.steps.record_round(moves, match.condition.payoffs.get((moves[0].action, moves[1].action)))
        choices = [(first.intended, second.intended) for first, second in match.rounds]
        self._game.record_measures(table, cast(Any, choices))
        return "The log ends here."

    def u_star_range(self) -> tuple[float | None, float | None]:
        return self._game.u_star_range()

    def u_star_by_chance(self) -> float:
        return self._game.u_star_by_chance()


class Recordings:
    """A log's matches, as an arm for each condition and an episode for each match."""

    def __init__(
        self, matches: Sequence[LoggedMatch], log_digest: str, subjects: pa.Table, cautions: Sequence[str]
    ) -> None:
        (published,) = without_ids([subjects.select(["episode", "seat", "subject", "condition", "agent", "opponent"])])
        self._matches, self._players = matches, _players(published)
        self._failure: str | None = None
        self._scenario = Factory[Scenario](type(RecordedGame.__name__, (RecordedGame,), {"matches": matches}), {})
        self._seeds: dict[str, list[int]] = defaultdict(list)
        for row in published.group_by(["episode", "condition"], use_threads=False).aggregate([]).to_pylist():
            self._seeds[row["condition"]].append(row["episode"])
        self._arms = [self._arm(name, log_digest) for name in self._seeds]
        self.stored_arms = {arm.condition: self._stored(arm, cautions) for arm in self._arms}

    def play_into(self, folder: RunFolder) -> list[str]:
        """Return the episodes' ids, in the order of the matches."""
        # No study is recorded, so no arm owes any seed.
        folder.manifest.include(self.stored_arms)
        folder.manifest.write(folder.path)
        episodes = [arm.episode(seed, 0, at) for at, arm in enumerate(self._arms) for seed in self._seeds[arm.name]]
        with folder.journals() as self._journals:
            if stopped := play(self._arms, episodes, {}, self) or self._failure:
                raise InputError(f"the log was not imported: {stopped}")
        return [episode.id for episode in sorted(episodes, key=lambda episode: episode.seed)]

    def add_call(self, row: Row) -> None:
        raise AssertionError("a recording calls no model")

    def add_tool_call(self, row: Row) -> None:
        raise AssertionError("a recording calls no tool")

    def add_episode(self, row: Row) -> None:
        match = self._matches[row["seed"]]
        if row["error"] and not self._failure:
            line = match.first_row(match.subjects[0]).line
            self._failure = (
                f"the game fails on the match at line {line}, in which a missing move is None: {row['error']}"
            )
        measures = [measure for measure in row["measures"] if measure.seat in (None, *match.subjects)]
        self._journals.add_episode(row | {"players": self._players[row["seed"]], "measures": measures})

    def flush(self) -> None:
        self._journals.flush()

    def _lengths(self, seeds: Sequence[int]) -> list[int]:
        return [len(self._matches[seed].rounds) for seed in seeds]

    def _arm(self, name: str, log_digest: str) -> Arm:
        seeds = self._seeds[name]
        condition, lengths = self._matches[seeds[0]].condition, self._lengths(seeds)
        is_fixed = lengths.count(max(lengths)) >= _FULL_LENGTH * len(lengths)
        arm = condition.arm
        settings = {key: text for key, text in arm.settings.items() if key in _KEPT or not hasattr(VariedGame, key)}
        rounds = condition.rounds or (max(lengths) if is_fixed else None)
        if rounds and condition.game.continuation is None:
            settings["rounds"] = str(rounds)
        identity = digest((log_digest, condition.name, arm.condition, condition.rounds))[:16]
        return replace(
            arm,
            name=name,
            condition=identity,
            treatment=identity,
            scenario_config=replace(arm.scenario_config, factory=self._scenario),
            settings=settings | {IMPORTED_LOG: log_digest},
            choices={"condition": AxisValue(name), "scenario": arm.choices["scenario"]},
        )

    def _stored(self, arm: Arm, cautions: Sequence[str]) -> StoredArm:
        seeds = self._seeds[arm.name]
        game, lengths = copy.copy(self._matches[seeds[0]].condition.game), self._lengths(seeds)
        game.rounds = min(lengths)
        # The range of a total holds only for matches of one length.
        ranges = game.__report__().ranges if len(set(lengths)) == 1 else {}
        return structs.replace(
            stored_arm(arm),
            players=[_UNNAMED] * 2,
            frontier=game.pareto_frontier() if ranges else [],
            report=ReportSpec(ranges=ranges, cautions=tuple(cautions)),
            recipe=None,
            files={},
        )


def _players(subjects: pa.Table) -> dict[int, list[str]]:
    """Return each match's players, as in "human subject 12", as far as the log names them."""
    players: dict[int, list[str]] = defaultdict(lambda: [_UNNAMED] * 2)
    for row in subjects.to_pylist():
        names, seat = players[row["episode"]], row["seat"]
        names[seat] = " ".join(filter(None, (row["agent"], row["subject"])))
        if names[1 - seat] == _UNNAMED:
            names[1 - seat] = row["opponent"] or _UNNAMED
    return players
