"""Checking a scenario of one's own before paying for it: that it plays, repeats, keeps secrets and pays as it says."""

import dataclasses
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from actors.chance import stream
from actors.messages import Rules
from actors.minds import moves
from actors.settings import Blueprint
from simulator.runtime.rehearsal import Rehearsal
from simulator.study.arm import Arm
from simulator.study.grid import Flags
from simulator.study.plan import plan
from simulator.study.study import Study
from simulator.terminal import one_line

SEEDS = 8
_MOST_ARMS = 4
_MOST_DRAWS = 20
# A draw is made again so often, since a coin may fall the same way.
_REDRAWS = 10
_NEAR = 1e-9

Draw = tuple[str, int]
Prompts = dict[int | None, list[str]]


@dataclass(frozen=True)
class Conformance:
    """It passes if there are no `faults`. The `notes` say what was seen, for you to judge."""

    faults: list[str]
    notes: list[str]
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


class _Finding(NamedTuple):
    topic: str
    text: str
    is_fault: bool = True


def check(scenario: Any, *, set: dict[str, Any] | None = None, seeds: int = SEEDS) -> Conformance:
    """Play it in this process against a stand-in for the models. Nothing is called or stored."""
    return check_study(Study(scenario=scenario, set=set or {}, seeds=seeds), Flags())


def check_study(study: Study, flags: Flags) -> Conformance:
    study = dataclasses.replace(study, moderator="llm", model="openai/stand-in")
    planned = plan(study, flags)
    if not planned.arms[0].players[0].model:  # A bot has no prompts to compare.
        planned = plan(dataclasses.replace(study, players="llm"), flags)
    arms, seeds = planned.arms[:_MOST_ARMS], planned.seeds
    found = list(dict.fromkeys(finding for arm in arms for finding in _findings(arm, list(seeds))))
    lines = [
        f"Checked {len(arms)} of {len(planned.arms):,} variants on {len(seeds)} seeds, against a stand-in "
        "that answers at random."
    ]
    for topic in ("plays", "repeats", "keeps secrets", "pays as declared"):
        own = [finding for finding in found if finding.topic == topic]
        lines.append(f"{'FAIL' if any(each.is_fault for each in own) else 'ok  '}  {topic}")
        lines += [f"        {one_line(each.text)}" for each in own[:_MOST_DRAWS]]
        if topic == "plays" and own:
            break
    faults, notes = ([f"{f.topic}: {f.text}" for f in found if f.is_fault == wanted] for wanted in (True, False))
    return Conformance(faults, notes, "\n".join(lines))


def _findings(arm: Arm, seeds: list[int]) -> Iterator[_Finding]:
    trials = [_played(arm, seed) for seed in seeds]
    if failed := [(seed, trial.error) for seed, trial in zip(seeds, trials, strict=True) if trial.error]:
        yield _Finding("plays", f"{len(failed)} of {len(seeds)} seeds fail. Seed {failed[0][0]}: {failed[0][1]}")
        return
    for seed, trial in zip(seeds, trials, strict=True):
        again = _played(arm, seed)
        if (trial.row, _prompts(trial)) != (again.row, _prompts(again)):
            advice = "Take all chance from self.rng, and keep no state in the class or in a global."
            yield _Finding("repeats", f"Seed {seed} went differently the second time. {advice}")
            yield _Finding("keeps secrets", "Not checked, since it does not repeat.", is_fault=False)
            break
    else:
        yield from _leaks(arm, seeds[0])
    yield from _payoffs(arm, trials)


def _played(arm: Arm, seed: int) -> Rehearsal:
    return Rehearsal(arm, arm.episode(seed, attempt=0, index=0), defaultdict(dict))


def _prompts(trial: Rehearsal, first_round_only: bool = False) -> Prompts:
    prompts: Prompts = defaultdict(list)
    for call in trial.call_rows:
        if call["role"] != "predictor" and not (first_round_only and (call["round"] or call["purpose"] == "rate")):
            prompts[call["seat"]].append(call["prompt"])
    return prompts


def _leaks(arm: Arm, seed: int) -> Iterator[_Finding]:
    """Each random draw is changed alone, with every answer held. It stops at the first payoffs, which may tell."""
    drawn: dict[Draw, None] = {}
    before = _prompts(_played(_redrawing(arm, None, 0, drawn), seed), first_round_only=True)
    if not drawn:
        yield _Finding(
            "keeps secrets", "It draws nothing from self.rng, so there was no secret to follow.", is_fault=False
        )
    for draw in list(drawn)[:_MOST_DRAWS]:
        name, briefed, told = f"Draw {draw[1] + 1} of {draw[0]!r}", set(), {}
        for attempt in range(1, _REDRAWS + 1):
            after = _prompts(_played(_redrawing(arm, draw, attempt, {}), seed), first_round_only=True)
            for seat, prompts in before.items():
                for old, new in [pair for pair in zip(prompts, after[seat], strict=False) if pair[0] != pair[1]][:1]:
                    briefed |= {seat} if _briefing(old) != _briefing(new) else set()
                    told[seat] = next(
                        line[2:] for line in difflib.ndiff(old.splitlines(), new.splitlines()) if line[0] in "+-"
                    )
        owner = re.search(r"seat ?(\d+)", draw[0])
        holders: set[int | None] = {int(owner[1])} if owner else briefed
        for seat in sorted(told.keys() - holders if holders else (), key=str):
            yield _Finding(
                "keeps secrets", f"{name} is for {_who(holders)}, but reaches {_who({seat})}: {told[seat][-200:]}"
            )
        yield _Finding("keeps secrets", f"{name} is in the rules of {_who(briefed)}.", is_fault=False)


def _briefing(prompt: str) -> str:
    return prompt.partition("\n\n[user]\n")[0]


def _who(seats: set[int | None]) -> str:
    return ", ".join("the moderator" if seat is None else f"seat {seat}" for seat in sorted(seats, key=str)) or "no one"


def _redrawing(arm: Arm, changed: Draw | None, attempt: int, drawn: dict[Draw, None]) -> Arm:
    """The same arm, in which every call on a stream has chance of its own, so that changing one leaves the others."""

    class Stream:
        def __init__(self, scenario: Any, purpose: str) -> None:
            self._scenario, self._purpose = scenario, purpose

        def __getattr__(self, method: str) -> Any:
            counts = vars(self._scenario).setdefault("_draws", Counter())
            counts[self._purpose] += 1
            drawn[draw := (self._purpose, counts[self._purpose] - 1)] = None
            own: Random = stream(self._scenario.seed, *draw, attempt * (draw == changed))
            return getattr(own, method)

    blueprint = arm.staging.blueprint
    cls: Any = type(blueprint.cls.__name__, (blueprint.cls,), {"rng": lambda self, purpose: Stream(self, purpose)})
    return dataclasses.replace(
        arm, staging=dataclasses.replace(arm.staging, blueprint=Blueprint(cls, blueprint.settings))
    )


def _payoffs(arm: Arm, trials: list[Rehearsal]) -> Iterator[_Finding]:
    topic = "pays as declared"
    for row in (trial.row for trial in trials):
        worst, best, u_star = row["u_star_worst"], row["u_star_best"], row["u_star"]
        if (worst is not None and u_star < worst - _NEAR) or (best is not None and u_star > best + _NEAR):
            yield _Finding(
                topic, f"Seed {row['seed']} has a U* of {u_star:g}, outside u_star_range: {worst} to {best}."
            )
        yield from (_Finding(topic, f"Seed {row['seed']}: {text}") for text in _against_briefing(arm, row))
    if None in (trials[0].row["u_star_worst"], trials[0].row["u_star_best"]):
        yield _Finding(topic, "It has no u_star_range, so its U* cannot be normalised.", is_fault=False)
    if len(trials) > 1 and len({trial.row["payoffs"] for trial in trials}) == 1:
        yield _Finding(topic, f"Every seed paid {list(trials[0].row['payoffs'])}, whatever was played.", is_fault=False)


def _against_briefing(arm: Arm, row: dict[str, Any]) -> Iterator[str]:
    scenario = arm.staging.blueprint.build()
    for seat in range(min(len(arm.players), 2)):
        rules: Rules = scenario._sample_briefing(seat, row["seed"] + arm.shift)
        if rules.rounds is not None and len(row["rounds"]) > rules.rounds:
            yield f"it played {len(row['rounds'])} rounds, and its briefing says {rules.rounds}."
        table = {tuple(map(str, pair)): payoffs for pair, payoffs in moves.payoff_table(rules).items()}
        played = {(move.round, move.seat): move.action for move in row["moves"]}
        for number, _, paid in row["rounds"] if table else ():
            pair = (played.get((number, seat), ""), played.get((number, 1 - seat), ""))
            if pair in table and abs(table[pair][0] - paid[seat]) > _NEAR:
                yield (
                    f"seat {seat} got {paid[seat]:g} for {pair[0]} against {pair[1]}, and its briefing says "
                    f"{table[pair][0]:g}."
                )
                return
