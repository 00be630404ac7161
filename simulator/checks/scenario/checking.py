"""Plays a scenario against a stand-in for the models, and reports what was found."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from actors.base.type_checks import type_checked
from simulator.checks.scenario.audiences import who_saw_what
from simulator.checks.scenario.draws import check_leaks
from simulator.checks.scenario.findings import PAYS, PLAYS, REPEATS, SECRETS, Conformance, Finding, section_lines
from simulator.checks.scenario.patched_trials import play_trial, prompts_of
from simulator.checks.scenario.payoffs import check_payoffs
from simulator.study.arm import Arm
from simulator.study.grid import Flags
from simulator.study.plan import plan
from simulator.study.study import Study

SEEDS = 8
_MAX_ARMS = 4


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
    return check_study(Study(scenario=scenario, set=dict(set or {}), seeds=seeds), Flags())


def check_study(study: Study, flags: Flags) -> Conformance:
    study = dataclasses.replace(study, moderator="llm", model="openai/stand-in")
    planned = plan(study, flags)
    if not planned.arms[0].players[0].model:  # A bot has no prompts to compare.
        planned = plan(dataclasses.replace(study, players="llm"), flags)
    arms, seeds = planned.arms[:_MAX_ARMS], list(planned.seeds)
    found = list(dict.fromkeys(finding for arm in arms for finding in _findings(arm, seeds)))
    lines = [
        f"Checked {len(arms)} of {len(planned.arms):,} variants on {len(seeds)} seed{'s' if len(seeds) > 1 else ''}, "
        "against a stand-in that answers at random."
    ]
    plays = not any(finding.topic == PLAYS and finding.kind == "fault" for finding in found)
    for topic in (PLAYS, REPEATS, SECRETS, PAYS) if plays else (PLAYS,):
        lines += section_lines(topic, [finding for finding in found if finding.topic == topic])
    if plays:
        lines += who_saw_what(arms[0], seeds)
    faults, notes = [], []
    for topic, text, kind in found:
        if kind == "fault":
            faults.append(f"{topic}: {text}")
        elif kind != "proof" or topic == SECRETS:  # Where a draw went is for the user to judge.
            notes.append(f"{topic}: {text}")
    return Conformance(faults, notes, "\n".join(lines))


def _findings(arm: Arm, seeds: list[int]) -> Iterator[Finding]:
    trials = [play_trial(arm, seed) for seed in seeds]
    if failed := [(seed, trial.error) for seed, trial in zip(seeds, trials, strict=True) if trial.error]:
        yield Finding(PLAYS, f"{len(failed)} of {len(seeds)} seeds fail. Seed {failed[0][0]}: {failed[0][1]}")
        return
    yield Finding(PLAYS, "", "proof")
    for text in (text for trial in trials for text in trial.warnings):
        yield Finding(PLAYS, f"{text}.", "warning")
    for seed, trial in zip(seeds, trials, strict=True):
        again = play_trial(arm, seed)
        if (trial.row, prompts_of(trial)) != (again.row, prompts_of(again)):
            advice = "Take all chance from self.rng, and keep no state in the class or in a global."
            yield Finding(REPEATS, f"Seed {seed} went differently the second time. {advice}")
            yield Finding(SECRETS, "Draws cannot be followed in a game that does not repeat.", "note")
            break
    else:
        yield Finding(
            REPEATS, "Within one process. The order of a set can still differ in the next, so sort it.", "proof"
        )
        yield from check_leaks(arm, seeds[0])
    yield from check_payoffs(arm, [trial.row for trial in trials])
