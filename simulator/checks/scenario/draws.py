"""Follows each random draw to the prompts that it changes."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from actors.base.random_streams import random_stream
from simulator.checks.scenario.findings import SECRETS, Finding, describe_seats
from simulator.checks.scenario.patched_trials import play_trial, prompts_of
from simulator.study.arm import Arm

_MAX_DRAWS = 20
# How often each draw is redone, since a new draw may give the same value.
_REDRAWS = 10

# A random stream's purpose, and the number of a call on it.
Draw = tuple[str, int]


def check_leaks(arm: Arm, seed: int) -> Iterator[Finding]:
    """Change each random draw alone, with every answer held, and report whose prompts change.

    Only the first round counts, since its payoffs may rightly reveal a draw.
    """
    before, drawn = _first_round_prompts(arm, seed, None, 0)
    if not drawn:
        yield Finding(SECRETS, "It draws nothing from self.rng, so there was no draw to follow.", "note")
    if len(drawn) > _MAX_DRAWS:
        yield Finding(SECRETS, f"Only the first {_MAX_DRAWS} of its {len(drawn):,} draws were followed.", "note")
    for draw in drawn[:_MAX_DRAWS]:
        briefed, changes = set(), {}
        for attempt in range(1, _REDRAWS + 1):
            after, _ = _first_round_prompts(arm, seed, draw, attempt)
            for seat in {*before, *after}:
                # Being asked at all, or once more, tells a seat something too.
                pairs = itertools.zip_longest(before.get(seat, ()), after.get(seat, ()), fillvalue="")
                if differing := next((pair for pair in pairs if pair[0] != pair[1]), None):
                    old, new = differing
                    if old and new and _briefing(old) != _briefing(new):
                        briefed.add(seat)
                    changes[seat] = _difference(old, new)
        yield from _judge_draw(draw, briefed, changes, set(before))


def _judge_draw(
    draw: Draw, briefed: set[int | None], changes: dict[int | None, str], everyone: set[int | None]
) -> Iterator[Finding]:
    """Compare the seats whose prompts a draw changed with those that it is meant for."""
    purpose, number = draw
    name, owner = f"Draw {number + 1} of {purpose!r}", re.search(r"seat ?(\d+)", purpose)
    holders: set[int | None] = {int(owner[1])} if owner else briefed
    reached = changes.keys() - holders
    if not changes:
        yield Finding(SECRETS, f"{name} changed no prompt of the first round.", "note")
    elif not holders:
        unknown = "Whom it is meant for is unknown, since it is in no one's rules."
        yield Finding(SECRETS, f"{name} changes the prompts of {describe_seats(reached)}. {unknown}", "note")
    elif reached:
        for seat in sorted(reached, key=str):
            leak = f"reaches {describe_seats({seat})}: {changes[seat][-200:]}"
            yield Finding(SECRETS, f"{name} is for {describe_seats(holders)}, but {leak}")
    elif others := everyone - holders:
        kept = f"It changed no prompt of {describe_seats(others)} in the first round."
        yield Finding(SECRETS, f"{name} reaches {describe_seats(holders)}. {kept}", "proof")
    else:
        yield Finding(SECRETS, f"{name} is in the rules of {describe_seats(briefed)}.", "note")


def _difference(old: str, new: str) -> str:
    if not (old and new):
        return f"it decides whether to ask {(old or new).rpartition('[user]')[2].strip()}"
    return next(line[2:] for line in difflib.ndiff(old.splitlines(), new.splitlines()) if line[0] in "+-")


def _briefing(prompt: str) -> str:
    return prompt.partition("\n\n[user]\n")[0]


def _first_round_prompts(
    arm: Arm, seed: int, changed: Draw | None, attempt: int
) -> tuple[dict[int | None, list[str]], list[Draw]]:
    """Return the first round's prompts by seat, and the draws made, with the draw `changed` redone.

    Every call on a stream is seeded separately here, so that changing one leaves the others.
    """
    counts, drawn = Counter[str](), []

    class RecordingStream:
        def __init__(self, scenario: Any, purpose: str) -> None:
            self._scenario, self._purpose = scenario, str(purpose)

        def __getattr__(self, method: str) -> Any:
            drawn.append(draw := (self._purpose, counts[self._purpose]))
            counts[self._purpose] += 1
            return getattr(random_stream(self._scenario.seed, *draw, attempt if draw == changed else 0), method)

    trial = play_trial(arm, seed, rng=lambda scenario, purpose: RecordingStream(scenario, purpose))
    return prompts_of(trial, first_round_only=True), drawn
