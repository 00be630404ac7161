"""Refusing `decide=probabilities` before a run, where the model or the game cannot give them."""

from collections.abc import Sequence

from actors.base.errors import InputError
from actors.core.drawn_moves import NO_FIRST_TOKEN
from actors.models.chat_template import always_thinks
from actors.models.config import ModelConfig
from actors.models.local.engine import prepare
from actors.models.provider import ModelError
from actors.models.thinking import thinking_arguments
from simulator.checks.model.direct_client import DirectClient
from simulator.checks.model.server_features import why_no_probabilities
from simulator.runtime.event_loop import run_coroutine
from simulator.runtime.options import Options
from simulator.runtime.trial_episode import TrialEpisode
from simulator.study.arm import Arm

_ADVICE = "Choose another model, or remove decide=probabilities."
_MAX_TRIALS = 20


def require_probabilities(arms: Sequence[Arm], seed: int, options: Options) -> float:
    """Raise InputError if probabilities are needed and unavailable. Return the cost of asking each server a token."""
    needing = [
        (arm, player.model.config)
        for arm in arms
        for player in arm.players
        if player.model and player.factory.build().needs_probabilities()
    ]
    for arm in list({arm.treatment: arm for arm, _ in needing if not arm.origin}.values())[:_MAX_TRIALS]:
        if NO_FIRST_TOKEN in (error := TrialEpisode(arm, arm.episode(seed, 0, 0), {}).error or ""):
            raise InputError(f"in {arm.scenario}, {error}. Remove decide=probabilities.")
    configs = {(c.engine_key, c.base_url, c.reasoning_effort): c for _, c in needing}.values()
    for config in configs:
        prepared = prepare(config, options.progress) if config.provider == "local" else None
        switches = thinking_arguments(config.reasoning_effort) | config.extra_body.get("chat_template_kwargs", {})
        if switches["enable_thinking"] or switches["thinking"] or (prepared and always_thinks(prepared.chat_template)):
            raise InputError(f"{config.spec} thinks first, so its first token is no decision. {_ADVICE}")
        if prepared and prepared.backend != "llama.cpp":
            raise InputError(f"{config.spec} runs on mistral.rs, which gives us no token probabilities. {_ADVICE}")
    return sum(_probe_server(config) for config in configs if not config.has_weights)


def _probe_server(config: ModelConfig) -> float:
    client = DirectClient(config)

    async def main() -> None:
        async with client:
            if missing := await why_no_probabilities(client):
                raise InputError(f"{config.spec} gives no token probabilities: {missing}. {_ADVICE}")

    try:
        run_coroutine(main)
    except ModelError as fault:
        raise InputError(str(fault)) from None
    return client.cost or 0.0
