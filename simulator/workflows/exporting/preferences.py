"""Preference pairs from forks: of a move or message and its replacement, the one after which the seat did better."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from actors.base.errors import InputError
from simulator.analysis.frame import Frame
from simulator.analysis.pairing import pairs
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import RunData, find_episodes, open_folders
from simulator.store.folder import is_run_folder
from simulator.workflows.exporting.chat import PURPOSES, exchanges, meets, said, seat_values


def preference_pairs(
    data: RunData, measure: str, margin: float, where: Sequence[str], seat: int | str | None, reader: str
) -> Iterator[dict[str, Any]]:
    """Yield a pair for each edit that changed the seat's mean by more than `margin`."""
    folders = [path for path in sorted(Path(data.folder, "forks").glob("*")) if is_run_folder(path)]
    if not folders:
        raise InputError(f"{data.folder} has no forks. Make one with `mindmeet fork` and --move or --message.")
    for frame in (open_folders([folder]).frame for folder in folders):
        if "branch" not in frame.axes.varying:
            continue
        for arm, control in frame.axes.controls("branch", "unchanged").pairs:
            if "fork.edit" not in (settings := frame.arms[arm].settings):
                continue
            (original,) = data.episodes_at(find_episodes(data, settings["fork.of"]))
            order = int(frame.arms[arm].choices["fork"].text.split()[2])
            mover, before, after = _answers(original, order, settings["fork.edit"])
            exchange = exchanges(original, mover).get(order)
            if not (exchange and before != after and seat in (None, "moderator" if mover is None else mover)):
                continue
            gain, better = _gain(frame, arm, control, measure, where, mover)
            if abs(gain) > margin and better:
                chosen, rejected = (after, before) if gain > 0 else (before, after)
                yield _pair(exchange.prompt(), [said(chosen)], [said(rejected)], reader)


def _answers(episode: Episode, order: int, edit: str) -> tuple[int | None, str, str]:
    """Return who answered, and both answers as bare replies. The original's explanation would give it away."""
    message = next((row for row in episode.messages if row.order == order), None)
    move = next((row for row in episode.moves if row.order == order), None)
    seat = message.sender if message else move and move.seat
    calls = (call for call in episode.calls if (call.order, call.seat) == (order, seat) and call.schema)
    schema: dict[str, Any] = next(
        (json.loads(call.schema)["properties"] for call in calls if call.purpose in PURPOSES), {}
    )
    # The answer's field is the last, since an explanation comes first. Its name depends on the language.
    if not schema or (move and move.items):  # An answer of several parts cannot be written from its label.
        return seat, "", ""
    field, kind = schema.popitem()
    if message or not move:
        answers = [message and message.text, edit]
    elif kind.get("type") in ("integer", "number"):
        answers = [json.loads(f"{float(text):.15g}") for text in (move.action, edit)]
    else:
        labels = dict(episode.labels[move.seat]) if episode.labels else {}
        answers = [labels.get(action, action) for action in (move.intended or move.action, edit)]
    before, after = (json.dumps({field: answer}, ensure_ascii=False) for answer in answers)
    is_legal = "enum" not in kind or all(answer in kind["enum"] for answer in answers)
    return (seat, before, after) if is_legal else (seat, "", "")


def _gain(
    frame: Frame, arm: int, control: int, measure: str, where: Sequence[str], seat: int | None
) -> tuple[float, bool]:
    """Return what the edit gained, and whether most continuations of the better branch meet `where`."""
    (edited, unchanged), values = pairs(frame, [(arm, control)]), seat_values(frame, measure, seat)
    known = ~np.isnan(values[edited] - values[unchanged])
    if not known.any():
        return 0.0, False
    gain = round(float((values[edited] - values[unchanged])[known].mean()), 9)
    return gain, bool(meets(frame, where, seat)[(edited if gain > 0 else unchanged)[known]].mean() > 0.5)


def _pair(prompt: object, chosen: object, rejected: object, reader: str) -> dict[str, Any]:
    if reader == "openai":
        return {"input": {"messages": prompt}, "preferred_output": chosen, "non_preferred_output": rejected}
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}
