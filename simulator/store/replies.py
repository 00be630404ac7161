"""Reading stored calls back as keys and replies."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow.compute as pc

from actors.core.calls import CallKey, Topic
from actors.core.tool_use import ToolUse, result_key
from actors.core.tools import ToolResult
from actors.models.provider import Reply, ToolCall
from simulator.store import parts
from simulator.store.journal import Gap, read_records
from simulator.store.schemas import JOURNALS, Row

# By episode and attempt, and then by key and request hash.
Replies = defaultdict[tuple[str, int], dict[tuple[CallKey, str], Reply]]
# By a call's identity: its reply, its cost and its latency.
Recovered = dict[tuple[object, ...], tuple[Reply, float | None, float | None]]

_REPLY_COLUMNS = ("reply", "stop_reason", "model", "logprobs", "input_tokens", "output_tokens", "memory")
# A Topic's fields in order, under their stored names. One added later is null in older rows, so its default is None.
TOPIC_COLUMNS = ("seat", "purpose", "round", "target", "hypothesis")
REPLAY_COLUMNS = ["episode", "attempt", *TOPIC_COLUMNS, "turn", "reask", "request_hash", *_REPLY_COLUMNS]
REPLAY_COLUMNS += ["step", "tool_requests", "echo"]


def stored_reply(row: Row) -> Reply:
    fields = {name: row[name] for name in Reply.__struct_fields__ if name in row}
    fields["logprobs"] = [(entry["token"], entry["logprob"]) for entry in row.get("logprobs") or ()] or None
    requested = msgspec.json.decode(row.get("tool_requests") or "[]")
    fields["tool_calls"] = tuple(ToolCall(**call) for call in requested)
    return Reply(row["reply"], **fields)


def stored_key(row: Row) -> tuple[CallKey, str]:
    topic = Topic(*(row[name] for name in TOPIC_COLUMNS))
    return CallKey(topic, row["turn"], row["reask"], row.get("step") or 0), row["request_hash"]


def _stored_result(row: Row) -> tuple[tuple[CallKey, str], Reply]:
    """Return a row of `tool_calls` as it is kept among its episode's replies."""
    topic = Topic(row["seat"], row["purpose"], row["round"], row["target"])
    use = ToolUse(CallKey(topic, row["turn"], row["reask"], row["step"]), row["number"], row["name"], row["arguments"])
    is_error = row["error"] is not None
    return result_key(use), ToolResult(row["error" if is_error else "result"], is_error, row["state"]).as_reply()


def replies_in(calls: Iterable[Row], tool_calls: Iterable[Row], attempt: int) -> dict[tuple[CallKey, str], Reply]:
    """Return what one attempt at an episode is played again from, given that episode's rows."""
    replies = {stored_key(row): stored_reply(row) for row in calls if row["attempt"] == attempt}
    return replies | dict(_stored_result(row) for row in tool_calls if row["attempt"] == attempt)


def stored_identity(row: Row) -> tuple[object, ...]:
    return row["episode"], row["attempt"], *stored_key(row)


def unfinished_replies(folder: Path) -> Replies:
    """Return the replies of the attempts that have not ended."""
    ended = parts.read(folder, "episodes", ["episode", "attempt", "status"])
    failed = ended.filter(pc.field("status") != "ok")
    last_attempts = dict(zip(failed["episode"].to_pylist(), failed["attempt"].to_pylist(), strict=True))
    finished = ended.filter(pc.field("status") == "ok")["episode"].combine_chunks()
    replies: Replies = defaultdict(dict)
    for batch in parts.read(folder, "calls", REPLAY_COLUMNS, ~pc.field("episode").isin(finished)).to_batches():
        for row in batch.to_pylist():
            if row["attempt"] > last_attempts.get(row["episode"], -1):
                replies[row["episode"], row["attempt"]][stored_key(row)] = stored_reply(row)
    for row in parts.read(folder, "tool_calls", where=~pc.field("episode").isin(finished)).to_pylist():
        if row["attempt"] > last_attempts.get(row["episode"], -1):
            replies[row["episode"], row["attempt"]].update([_stored_result(row)])
    return replies


def recovered_replies(folder: Path) -> Recovered:
    """Return the replies in the damaged journals that were kept, and that `calls` lacks.

    They cannot simply be added to it, since their prompts build on lost ones. Each is stored when it is asked for.
    """
    found: Recovered = {}
    for path in (folder / "journal").glob("damaged-calls-*.kept"):
        for record in read_records(path, JOURNALS["calls"]):
            for row in () if isinstance(record, Gap) else record.to_pylist():
                found[stored_identity(row)] = (stored_reply(row), row["cost"], row["latency"])
    if found:
        episodes = pc.field("episode").isin({identity[0] for identity in found})
        for row in parts.read(folder, "calls", REPLAY_COLUMNS, episodes).to_pylist():
            found.pop(stored_identity(row), None)
    return found
