"""Runs whose rows are made up in memory, so that thousands can pass through the real analysis."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from simulator.analysis.reading.run_data import RunData
from simulator.store.code_table import CODES
from simulator.store.schemas import TABLES
from simulator.study.analysis_plan import AnalysisPlan


@dataclass
class Played:
    """One episode. A `value` of None is a failure, and `reply` is all that its model said, if it has one."""

    value: float | None
    attempt: int = 0
    fallback_by: str | None = None
    is_cut: bool = False
    is_reasked: bool = False
    prompt: str = "the rules"
    reply: str | None = None
    # A judge's code for each message, with None for a refusal.
    codes: tuple = ()


class SimulatedRun(RunData):
    """Has the measure `y`. `played` holds a list for each of `arms`, by seed, with None for an unfinished episode."""

    def __init__(self, arms, played):
        self.arms, self.seeds = arms, range(len(played[0]))
        self._measures, self.user_measures, self.losses, self.episodes_by_folder = (), [], (), {}
        rows = {name: [] for name in (*TABLES, "codes")}
        for (condition, arm), episodes in zip(arms.items(), played, strict=True):
            for seed, episode in enumerate(episodes):
                for name, row in _rows(episode, condition, arm, seed) if episode else ():
                    rows[name].append({"episode": f"{condition}/{seed}", **row})
        schemas = {**TABLES, "codes": CODES}
        self._tables = {name: pa.Table.from_pylist(own, schemas[name]) for name, own in rows.items() if own}
        self._tables = _EMPTY | self._tables
        self.episodes = self._tables["episodes"]

    @cached_property
    def analysis(self):
        return AnalysisPlan()

    def read(self, name, columns=None, only=None):
        return self._tables[name].select(columns) if columns else self._tables[name]

    def stream_calls(self, columns, only=None):
        return self.read("calls", columns).to_batches()


_EMPTY = {name: schema.empty_table() for name, schema in {**TABLES, "codes": CODES}.items()}


def _rows(played, condition, arm, seed):
    is_ok = played.value is not None
    place = {"condition": condition, "arm": arm.name, "seed": seed, "players": arm.players, "attempt": played.attempt}
    yield "episodes", place | {"status": "ok" if is_ok else "failed", "payoffs": [played.value] * 2 if is_ok else None}
    yield "measures", {"name": "y", "value": played.value}
    if played.fallback_by == "moderator":
        yield "messages", {"role": "moderator", "round": 0}
    elif played.fallback_by:
        yield "moves", {"seat": int(played.fallback_by), "valid": False}
    if played.reply is not None:
        call = {"attempt": played.attempt, "seat": 0, "spec": "openai/m", "stop_reason": "stop"}
        yield "calls", call | {"prompt": played.prompt, "reply": played.reply, "dropped": int(played.is_cut)}
    for reask in (0, 1) if played.is_reasked else ():
        yield (
            "calls",
            {"attempt": 0, "seat": 0, "spec": "openai/m", "purpose": "act", "reask": reask, "reply": str(seed)},
        )
    for value in played.codes:
        yield "codes", {"code": "threat", "value": value, "labelled_by": "model", "seat": 0}
