"""From what the actors report to the rows of the journals, and from stored calls back to replies."""

from typing import Any

import msgspec

from actors.models.base import Reply
from actors.runtime.protocol import CallKey, Episode, Journalled, Recalled, Topic
from actors.runtime.sitting import Casting
from scenarios.host import Finished
from simulator.study.arm import Arm
from simulator.study.model_table import stored_name

Row = dict[str, Any]

_REPLY_COLUMNS = ("reply", "stop_reason", "model")
RECALL_COLUMNS = ["episode", "attempt", *Topic._fields, "turn", "reask", "request_hash", *_REPLY_COLUMNS]


def arm_columns(arm: Arm, stored_as: str) -> Row:
    """The columns that all of an arm's episodes share."""
    return {
        "arm": stored_as,
        "condition": arm.condition,
        "scenario": arm.scenario,
        "players": [player.name for player in arm.players],
        "models": [_model(player) for player in arm.players],
        "moderator": arm.moderator.name if arm.moderator else "none",
        "moderator_model": _model(arm.moderator),
        "settings": list(arm.settings.items()),
    }


def episode_row(episode: Episode, shared: Row, finished: Finished) -> Row:
    return {
        "episode": episode.id,
        "attempt": episode.attempt,
        "seed": episode.seed,
        "status": "failed" if finished.outcome.error else "ok",
        **shared,
        **finished.outcome._asdict(),
        **msgspec.structs.asdict(finished.records),
    }


def call_row(entry: Journalled) -> Row:
    call, key = entry.call, entry.call.key
    return {
        "episode": call.episode.id,
        "attempt": call.episode.attempt,
        "role": call.role,
        **key.topic._asdict(),
        "turn": key.turn,
        "reask": key.reask,
        "prompt": "\n\n".join(f"[{message.role}]\n{message.content}" for message in call.request.messages),
        "reply": entry.reply.text,
        **msgspec.structs.asdict(entry.reply),
        "latency": entry.latency,
        "seed": call.request.seed,
        "request_hash": call.request_hash,
    }


def recalled(row: Row) -> Recalled:
    key = CallKey(Topic(*(row[name] for name in Topic._fields)), row["turn"], row["reask"])
    return Recalled(key, row["request_hash"], Reply(*(row[name] for name in _REPLY_COLUMNS)))


def _model(casting: Casting | None) -> str | None:
    return stored_name(casting.model.config) if casting and casting.model else None
