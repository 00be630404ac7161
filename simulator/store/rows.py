"""The types of stored rows, and reading a stored call back as a key and a reply."""

from collections import defaultdict
from typing import Any

from actors.core.calls import CallKey, Topic
from actors.models.provider import Reply

Row = dict[str, Any]
# By episode and attempt, and then by key and request hash.
Replies = defaultdict[tuple[str, int], dict[tuple[CallKey, str], Reply]]

_REPLY_COLUMNS = ("reply", "stop_reason", "model", "logprobs", "input_tokens", "output_tokens")
# A Topic's fields in order, under their stored names. One added later is null in older rows, so its default is None.
TOPIC_COLUMNS = ("seat", "purpose", "round", "target", "hypothesis")
REPLAY_COLUMNS = ["episode", "attempt", *TOPIC_COLUMNS, "turn", "reask", "request_hash", *_REPLY_COLUMNS]


def stored_reply(row: Row) -> Reply:
    fields = {name: row[name] for name in Reply.__struct_fields__ if name in row}
    fields["logprobs"] = [(entry["token"], entry["logprob"]) for entry in row.get("logprobs") or ()] or None
    return Reply(row["reply"], **fields)


def stored_key(row: Row) -> tuple[CallKey, str]:
    return CallKey(Topic(*(row[name] for name in TOPIC_COLUMNS)), row["turn"], row["reask"]), row["request_hash"]
