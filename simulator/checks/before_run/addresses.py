"""Before a folder's episodes are reused at a new address, asks that server which model it is."""

from collections.abc import Sequence

from actors.answers.specs import Choice
from actors.base.errors import InputError
from actors.models.config import ModelConfig
from actors.models.provider import ChatMessage, ModelError, Reply, Request
from simulator.checks.model.direct_client import DirectClient
from simulator.runtime.calls.served_models import ServedModels
from simulator.runtime.event_loop import run_coroutine
from simulator.study.arm import Arm

# A question like any other, so that the reply also shows whether the server takes schemas.
_SPEC = Choice("F", "J")
_QUESTION = (
    ChatMessage("system", "You are Player 0."),
    ChatMessage("user", f"Choose F or J. Reply as a JSON object with {_SPEC.describe(0)}."),
)


def require_same_models(arms: Sequence[Arm], served: ServedModels) -> float:
    """Raise InputError if a new address serves another model than the folder's. Return what asking has cost."""
    cost, answers = 0.0, dict[tuple[str, str | None], tuple[Request, Reply]]()
    for arm in arms:
        for seat, agent in [*enumerate(arm.players), (None, arm.moderator)]:
            if not (agent and agent.model and served.is_at_new_address(config := agent.model.config, seat)):
                continue
            if (server := (config.engine_key, config.address)) not in answers:
                config.check_access()
                client = DirectClient(config)
                answers[server] = _ask(client, config)
                cost += client.cost or 0.0
            if objection := served.objection(config, seat, *answers[server]):
                raise InputError(objection)
    return cost


def _ask(client: DirectClient, config: ModelConfig) -> tuple[Request, Reply]:
    request = Request(_QUESTION, _SPEC.json_schema(0), 0, config.reply_cap, reasoning_effort=config.reasoning_effort)

    async def main() -> None:
        async with client:
            await client.complete(request)

    try:
        run_coroutine(main)
    except ModelError as fault:
        raise InputError(
            f"{config.spec} is at a new address, which has to say that it is the same model as before: {fault} "
            "To read the folder without a server, use `mindmeet show` or `load`."
        ) from None
    return request, client.replies[0]
