"""Plays a scenario against a stand-in for the models, and reports what was found."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from actors.base.type_checks import type_checked
from actors.core.messages import Rules
from actors.minds import move_inference
from simulator.checks.scenario.declared import check_declarations
from simulator.checks.scenario.remarks import PAYS, PLAYS, REPEATS, SECRETS, CheckRemark, play_trial, prompts_of
from simulator.checks.scenario.secrets import check_leaks, play_watched, who_saw_what
from simulator.report.wording import counted
from simulator.study.arm import Arm
from simulator.study.plan import plan
from simulator.study.study import Study
from simulator.ui.terminal import one_line

SEEDS = 8
_MAX_ARMS = 4
_MAX_SHOWN = 20
_TOLERANCE = 1e-9
# By kind of remark. A topic takes the status of the first kind that it has.
_STATUSES = {"fault": "FAIL", "warning": "warn", "proof": "ok", "note": "--"}


@dataclass(frozen=True)
class Conformance:
    """The result of `check`. Print it for the full report.

    Attributes:
        faults: What is wrong with the scenario. It passes if there are none.
        notes: What else was seen, for you to judge.
    """

    faults: list[str]
    notes: list[str]
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


@type_checked
def check(scenario: Any, *, set: Mapping[str, Any] | None = None, seeds: Any = SEEDS) -> Conformance:
    """Check that a scenario plays, repeats, keeps its private draws private, and pays as it declares.

    It is played in this process against a stand-in that answers at random. No model is called, and nothing is stored.

    Args:
        scenario: A name, "FILE.py:name", or a `Scenario` subclass or instance.
        set: Its settings.
        seeds: The seeds to play, as in `Study`.

    Returns:
        The faults and notes that were found.

    Raises:
        InputError: If the scenario cannot be loaded, or a setting is invalid.

    Example:
        ```python
        assert not check("prisoners-dilemma", set={"rounds": 3}).faults
        ```
    """
    return check_study(Study(scenario=scenario, set=dict(set or {}), seeds=seeds))


def check_study(study: Study) -> Conformance:
    study = replace(study, moderator="llm", model="openai/stand-in")
    planned = plan(study)
    if not planned.arms[0].players[0].model:  # A bot has no prompts to compare.
        planned = plan(replace(study, players="llm"))
    arms, seeds = planned.arms[:_MAX_ARMS], list(planned.seeds)
    by_arm = [_check_arm(arm, seeds) for arm in arms]
    found = list(dict.fromkeys(remark for remarks, _ in by_arm for remark in remarks))
    what = f"{len(arms)} of {len(planned.arms):,} variants on {counted(len(seeds), 'seed')}"
    lines = [f"Checked {what}, against a stand-in that answers at random."]
    plays = not any(remark.topic == PLAYS and remark.kind == "fault" for remark in found)
    for topic in (PLAYS, REPEATS, SECRETS, PAYS) if plays else (PLAYS,):
        lines += _section_lines(topic, [remark for remark in found if remark.topic == topic])
    if plays:
        lines += by_arm[0][1]
    faults, notes = [], []
    for topic, text, kind in found:
        if kind == "fault":
            faults.append(f"{topic}: {text}")
        elif kind != "proof" or topic == SECRETS:  # Where a draw went is for the user to judge.
            notes.append(f"{topic}: {text}")
    return Conformance(faults, notes, "\n".join(lines))


def _section_lines(topic: str, remarks: Sequence[CheckRemark]) -> list[str]:
    """Return the report's lines for one topic. It is "ok" only if something was proved."""
    ordered = sorted(remarks, key=lambda remark: list(_STATUSES).index(remark.kind))
    status = _STATUSES[ordered[0].kind] if ordered else "--"
    title = topic
    # No check can show that a game keeps its secrets, only that some draws do not leak.
    if topic == SECRETS and status != "FAIL":
        title = "private draws" if status == "ok" else "secrets"
    texts = [one_line(remark.text) for remark in ordered if remark.text]
    if len(texts) > _MAX_SHOWN:
        texts[_MAX_SHOWN:] = [f"and {len(texts) - _MAX_SHOWN:,} more"]
    return [f"{status:<4}  {title}{': not checked' if status == '--' else ''}", *(f"        {text}" for text in texts)]


def _check_arm(arm: Arm, seeds: list[int]) -> tuple[list[CheckRemark], list[str]]:
    """Return the remarks, and the table of who saw what."""
    trials = [play_trial(arm, seed) for seed in seeds]
    if failed := [(seed, trial.error) for seed, trial in zip(seeds, trials, strict=True) if trial.error]:
        return [
            CheckRemark(PLAYS, f"{len(failed)} of {len(seeds)} seeds fail. Seed {failed[0][0]}: {failed[0][1]}")
        ], []
    found = [CheckRemark(PLAYS, "", "proof")]
    found += [CheckRemark(PLAYS, f"{text}.", "warning") for trial in trials for text in trial.warnings]
    watched = [play_watched(arm, seed) for seed in seeds]
    for seed, trial, (again, _) in zip(seeds, trials, watched, strict=True):
        if (trial.row, prompts_of(trial)) != (again.row, prompts_of(again)):
            advice = "Take all chance from self.rng, and keep no state in the class or in a global."
            found.append(CheckRemark(REPEATS, f"Seed {seed} went differently the second time. {advice}"))
            found.append(CheckRemark(SECRETS, "Draws cannot be followed in a game that does not repeat.", "note"))
            break
    else:
        limit = "Within one process. The order of a set can still differ in the next, so sort it."
        found += [CheckRemark(REPEATS, limit, "proof"), *check_leaks(arm, seeds[0])]
    rows = [trial.row for trial in trials]
    return [*found, *check_declarations(arm, rows), *_check_payoffs(arm, rows)], who_saw_what(watched)


def _check_payoffs(arm: Arm, rows: list[dict[str, Any]]) -> Iterator[CheckRemark]:
    for row in rows:
        worst, best, u_star = row["u_star_worst"], row["u_star_best"], row["u_star"]
        if (worst is not None and u_star < worst - _TOLERANCE) or (best is not None and u_star > best + _TOLERANCE):
            yield CheckRemark(
                PAYS, f"Seed {row['seed']} has a U* of {u_star:g}, outside u_star_range: {worst} to {best}."
            )
        elif (worst, best) != (None, None):
            yield CheckRemark(PAYS, "U* stayed within its u_star_range.", "proof")
        yield from _compare_with_briefing(arm, row)
    if None in (rows[0]["u_star_worst"], rows[0]["u_star_best"]):
        yield CheckRemark(PAYS, "It has no u_star_range, so its U* cannot be normalised.", "note")
    if len(rows) > 1 and len({row["payoffs"] for row in rows}) == 1:
        yield CheckRemark(PAYS, f"Every seed paid {list(rows[0]['payoffs'])}, whatever was played.", "note")


def _compare_with_briefing(arm: Arm, row: dict[str, Any]) -> Iterator[CheckRemark]:
    scenario, seed = arm.scenario_config.factory.build(), f"Seed {row['seed']}"
    for seat in range(min(len(arm.players), 2)):
        rules: Rules = scenario.sample_briefing(seat, row["seed"] + arm.seed_offset)
        if rules.rounds is not None and len(row["rounds"]) > rules.rounds:
            yield CheckRemark(
                PAYS, f"{seed}: it played {len(row['rounds'])} rounds, and its briefing says {rules.rounds}."
            )
        table = {tuple(map(str, pair)): payoffs for pair, payoffs in move_inference.payoff_table(rules).items()}
        answers = defaultdict(list)
        for move in row["moves"]:
            answers[move.round, move.seat].append(move.action)
        for number, _, paid in row["rounds"] if table else ():
            paid = [payoff * scenario.traits().payoff_scale for payoff in paid]
            # Where a seat answered several questions, any answer that is one of its actions may be its move.
            pairs = [p for p in itertools.product(answers[number, seat], answers[number, 1 - seat]) if p in table]
            if pairs and all(abs(table[pair][0] - paid[seat]) > _TOLERANCE for pair in pairs):
                pair = pairs[0]
                got = f"seat {seat} got {paid[seat]:g} for {pair[0]} against {pair[1]}"
                yield CheckRemark(PAYS, f"{seed}: {got}, and its briefing says {table[pair][0]:g}.")
                return
            if len(pairs) == 1:
                yield CheckRemark(PAYS, "Payoffs agreed with the table in its briefing.", "proof")
