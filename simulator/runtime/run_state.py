"""What all phases of a run share, and the rows that they write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from actors.models.config import ModelConfig
from actors.models.local.gguf_files import PreparedModel
from actors.models.provider import Reply
from scenarios.framework.records import Records
from simulator.runtime.calls.budget import Allowance, Budget
from simulator.runtime.options import Options
from simulator.runtime.people.people import People
from simulator.runtime.workers.messages import CallModel, EndTool
from simulator.runtime.workers.table_actor import EpisodeResult
from simulator.store.folder import RunFolder, Sink
from simulator.store.replies import TOPIC_COLUMNS, Recovered, Replies
from simulator.store.schemas import Row
from simulator.study.arm import AgentConfig, Arm, EpisodeRef, model_names
from simulator.study.model_table import stored_name
from simulator.ui.progress import Progress


class PolicyListener(Protocol):
    """Answers for a policy under training. Its run takes new episodes at any time, and goes on until it is halted."""

    def attach(self, orchestrator: Any) -> None: ...
    def ask(self, call: CallModel, config: ModelConfig, take_reply: Callable[[Reply], object]) -> None: ...
    def blame(self, episode: str, seat: int | None) -> None: ...
    def leave_unfinished(self, episode: str, text: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class RunState:
    options: Options
    arm_columns: Sequence[Row]
    # The journalled replies of each unfinished episode.
    replies: Replies
    # Those that only a damaged journal holds.
    recovered: Recovered
    sink: Sink
    progress: Progress
    budget: Budget | None
    allowance: Allowance | None
    # Only a run into a folder sends batches and holds each model to what first answered.
    folder: RunFolder | None
    people: People | None
    policy: PolicyListener | None = None
    # Otherwise a tool call that is not journalled gets a made-up result, as a trial needs.
    runs_tools: bool = True

    def add_call(self, call: CallModel, spec: str, reply: Reply, cost: float | None, latency: float | None) -> None:
        """Write a call's row. The sink makes `prompt`, `messages` and `schema` of its `request`."""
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
        if call.request.tools:
            requested = [msgspec.structs.asdict(each) for each in reply.tool_calls]
            row.update(step=key.step, tool_requests=msgspec.json.encode(requested).decode() if requested else None)
        self.sink.add_call(row)

    def add_tool_call(self, call: EndTool) -> None:
        use, result = call.use, call.result
        row = {
            **use.key.topic._asdict(),
            **use.key._asdict(),
            **use._asdict(),
            "episode": call.episode.id,
            "attempt": call.episode.attempt,
            "order": call.order,
            "error" if result.is_error else "result": result.text,
            "state": result.state,
            "latency": call.latency,
        }
        self.sink.add_tool_call(row)

    def add_episode(self, episode: EpisodeRef, outcome: EpisodeResult, records: Records, item: str | None) -> None:
        shared = self.arm_columns[episode.arm]
        row = {
            **shared,
            "episode": episode.id,
            "attempt": episode.attempt,
            "seed": episode.seed,
            "item": item or shared["item"],
            "status": "failed" if outcome.error else "ok",
            **outcome._asdict(),
            **msgspec.structs.asdict(records),
        }
        self.sink.add_episode(row)


def arm_columns(arm: Arm, stored_as: str, local: Mapping[int, PreparedModel]) -> Row:
    """Return the columns that all of an arm's episodes share. `local` holds the local models by number."""
    settings, names = dict(arm.settings), model_names(arm.settings)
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
        "models": [_model_name(player, names.get(f"seat{seat}")) for seat, player in enumerate(arm.players)],
        "moderator": arm.moderator.name if arm.moderator else "none",
        "moderator_model": _model_name(arm.moderator, names.get("moderator")),
        "settings": list(settings.items()),
    }


def _model_name(agent_config: AgentConfig | None, stored: str | None) -> str | None:
    return (stored or stored_name(agent_config.model.config)) if agent_config and agent_config.model else None
