"""Replays one stored episode of each arm, to find a change that no id can show.

The user's code may read a file, a variable or a library that the study does not name. Built-ins read none.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from actors.base.errors import InputError
from simulator.checks.estimating.paid_episodes import Paid, PaidEpisodes
from simulator.runtime.trial_episode import TrackedReplies, TrialEpisode
from simulator.store import parts
from simulator.store.replies import REPLAY_COLUMNS, stored_key, stored_reply
from simulator.store.schemas import Row
from simulator.study.arm import Arm
from simulator.study.plan import Plan
from simulator.study.stored.backlog import Backlog
from simulator.ui.terminal import log

# What every format stores of what the script and the agents did.
_COMPARED = {
    "moves": ("round", "seat", "action", "label", "amount"),
    "messages": ("round", "sender", "text"),
    "rounds": ("round", "payoffs"),
    "measures": ("round", "seat", "name", "value"),
}
_SECONDS = 30
# Code that tosses one coin of its own comes out the same in this many more replays less than once in a thousand.
_REPEATS = 10


def check_replays(planned: Plan, backlog: Backlog, paid: PaidEpisodes, checked: set[str]) -> None:
    """Raise InputError if an arm no longer plays as it did. Treatments in `checked` are skipped, and added to it."""
    chosen: dict[str, tuple[Arm, Paid]] = {}
    for index, arm in enumerate(planned.arms):
        if arm.has_user_code and arm.treatment not in checked and arm.treatment not in chosen:
            held = itertools.chain(paid.finished(arm.condition), paid.unfinished(arm.condition, backlog, index))
            if episode := next(held, None):
                chosen[arm.treatment] = (arm, episode)
    checked.update(arm.treatment for arm in planned.arms)
    if not chosen:
        return
    episodes = pa.array([episode.episode for _, episode in chosen.values()])
    columns = {"calls": REPLAY_COLUMNS} | {name: ["episode", *names] for name, names in _COMPARED.items()}
    stored: dict[str, dict[str, list[Row]]] = {each: {name: [] for name in columns} for each in episodes.to_pylist()}
    for name, names in columns.items():
        for row in parts.read(paid.folder, name, names, episodes=episodes).to_pylist():
            stored[row["episode"]][name].append(row)
    # Arms share their code, so where there is no time for all of them, a sample will do.
    deadline = time.monotonic() + _SECONDS
    for arm, episode in random.Random(0).sample(list(chosen.values()), len(chosen)):
        if time.monotonic() < deadline:
            _check(arm, episode, stored[episode.episode], planned.original_replies)


def _check(arm: Arm, episode: Paid, stored: Mapping[str, Sequence[Row]], original_replies: Mapping[Any, Any]) -> None:
    calls = {stored_key(row): stored_reply(row) for row in stored["calls"] if row["attempt"] == episode.attempt}

    def replay() -> tuple[TrialEpisode, TrackedReplies]:
        replies = TrackedReplies(calls)
        known = {**original_replies, (episode.episode, episode.attempt): replies}
        return TrialEpisode(arm, arm.episode(episode.seed, episode.attempt, 0), known), replies

    trial, replies = replay()
    if not (difference := _difference(trial, replies, stored, episode.is_finished)):
        if trial.error and episode.is_finished:
            log.warning(f"episode {episode.episode} could not be replayed to see that nothing changed: {trial.error}")
        return
    deadline = time.monotonic() + _SECONDS
    for again, asked in (replay() for _ in range(_REPEATS) if time.monotonic() < deadline):
        if (asked.missed, _played(again)) != (replies.missed, _played(trial)):
            log.warning(
                f"the arm {arm.name!r} plays differently each time, so its episodes cannot be repeated, and a change "
                "in what its code reads would go unnoticed. Take all chance from `rng`"
            )
            return
    raise InputError(
        f"the arm {arm.name!r} no longer plays as it did in this folder: in a replay of episode {episode.episode}, "
        f"{difference}. Something that its code reads has changed, such as a file that it opens itself. Undo that, or "
        "choose another folder. A file that is given as a `Path` setting makes a new arm when it is edited."
    )


def _difference(
    trial: TrialEpisode, replies: TrackedReplies, stored: Mapping[str, Sequence[Row]], is_finished: bool
) -> str | None:
    # An unfinished episode goes on to new questions. Only one that it had asked in other words is a change.
    unused = {key for key, _ in replies.unused}
    if changed := [key for key, _ in replies.missed if is_finished or key in unused]:
        return f"a prompt of round {min(key.topic.round for key in changed) + 1} differs"
    if trial.error or not is_finished:
        return None
    for name, rows in _played(trial).items():
        before = Counter(_frozen(row[column] for column in _COMPARED[name]) for row in stored[name])
        # A later mindmeet may record more measures.
        if before - rows or (rows - before and name != "measures"):
            return f"its {'payoffs' if name == 'rounds' else name} differ"
    return None


def _played(trial: TrialEpisode) -> dict[str, Counter[tuple[object, ...]]]:
    return {
        name: Counter(_frozen(getattr(row, column) for column in columns) for row in trial.row.get(name, ()))
        for name, columns in _COMPARED.items()
    }


def _frozen(values: Any) -> tuple[object, ...]:
    return tuple(tuple(value) if isinstance(value, list) else value for value in values)
