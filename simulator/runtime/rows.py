"""Builds the rows of the journals from what the actors report."""

from collections.abc import Mapping

import msgspec

from actors.models.local.gguf_files import PreparedModel
from actors.models.provider import Reply
from scenarios.framework.records import Records
from simulator.runtime.workers.messages import CallModel
from simulator.runtime.workers.table_actor import EpisodeResult
from simulator.store.replies import TOPIC_COLUMNS
from simulator.store.schemas import Row
from simulator.study.arm import AgentConfig, Arm, EpisodeRef
from simulator.study.model_table import stored_name


def arm_columns(arm: Arm, stored_as: str, local: Mapping[int, PreparedModel]) -> Row:
    """Return the columns that all of an arm's episodes share. `local` holds the local models by number."""
    settings = dict(arm.settings)
    for seat, agent_config in [*enumerate(arm.players), (None, arm.moderator)]:
        if agent_config and agent_config.model and (prepared := local.get(agent_config.model.number)):
            model = "moderator.model" if seat is None else f"seat{seat}.model"
            settings |= {f"{model}.backend": prepared.backend, f"{model}.quantisation": prepared.quantisation}
    return {
        "arm": stored_as,
        "condition": arm.condition,
        "scenario": arm.scenario,
        "item": arm.item,
        "players": [player.name for player in arm.players],
        "models": [_model_name(player) for player in arm.players],
        "moderator": arm.moderator.name if arm.moderator else "none",
        "moderator_model": _model_name(arm.moderator),
        "settings": list(settings.items()),
    }


def episode_row(episode: EpisodeRef, shared: Row, outcome: EpisodeResult, records: Records) -> Row:
    return {
        "episode": episode.id,
        "attempt": episode.attempt,
        "seed": episode.seed,
        "status": "failed" if outcome.error else "ok",
        **shared,
        **outcome._asdict(),
        **msgspec.structs.asdict(records),
    }


def call_row(call: CallModel, spec: str, reply: Reply, cost: float | None, latency: float | None) -> Row:
    """Return a call's row. The journal makes `prompt`, `messages` and `schema` of its `request`."""
    key, row = call.key, msgspec.structs.asdict(reply)
    row.update(
        zip(TOPIC_COLUMNS, key.topic, strict=True),
        episode=call.episode.id,
        attempt=call.episode.attempt,
        role=call.role,
        turn=key.turn,
        reask=key.reask,
        reply=reply.text,
        spec=spec,
        cost=cost,
        latency=latency,
        seed=call.request.seed,
        request_hash=call.request_hash,
        order=call.order,
        dropped=call.request.dropped,
        request=call.request,
    )
    return row


def _model_name(agent_config: AgentConfig | None) -> str | None:
    return stored_name(agent_config.model.config) if agent_config and agent_config.model else None
