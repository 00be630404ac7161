"""`mindmeet check --model`: what a server supports, and whether its model understands games."""

import asyncio
import sys

from rich.console import Console
from rich.progress import Progress

from actors.base.errors import InputError, InvalidAnswer
from actors.base.random_streams import random_stream
from actors.base.templates import templates
from actors.core.agent import AgentContext
from actors.core.calls import CallKey
from actors.core.model_client import ModelClient
from actors.core.player import Player
from actors.models.local.engine import prepare
from actors.models.provider import ModelError, Reply, Request
from simulator.checks.model import server_features
from simulator.checks.model.direct_client import DirectClient
from simulator.checks.model.findings import Findings, findings_text
from simulator.checks.model.questions import CheckQuestion, trials
from simulator.study.arm import AgentConfig
from simulator.study.grid import Flags
from simulator.study.model_table import stored_name
from simulator.study.plan import plan
from simulator.study.study import Study
from simulator.ui.terminal import log

_QUESTIONS_PER_LOG_LINE = 10


def check_model(settings: dict[str, str]) -> str:
    """Check a model, and return the report. `settings` are as typed after --set.

    Raises InputError if the model cannot be called.
    """
    planned = plan(Study(), Flags("prisoners-dilemma", settings=settings))
    if len(planned.arms) > 1:
        raise InputError("check takes one model and one value for each setting. Run it once for each.")
    for warning in planned.warnings:
        log.warning(warning)
    player = planned.arms[0].players[0]
    assert player.model
    config = player.model.config
    if config.provider == "local":
        prepare(config, progress=True)
    elif not config.has_weights:
        config.check_access()
    try:
        return findings_text(asyncio.run(_run_checks(player, DirectClient(config))))
    except ModelError as error:
        raise InputError(str(error)) from None


async def _run_checks(player: AgentConfig, client: DirectClient) -> Findings:
    async with client:
        supports = {
            "schema": await server_features.check_schema(client),
            "seed": await server_features.check_seed(client),
        }
        missing = await server_features.why_no_probabilities(client)
        if missing and player.factory.build().needs_probabilities():
            raise InputError(f"{client.config.spec} gives no token probabilities: {missing}. Remove decide.")
        supports["probabilities"] = f"no: {missing}" if missing else "yes"
        asked = list(trials(player.replacements))
        answers = await _ask_all(player, client, asked)
        supports["thinking"] = server_features.describe_thinking(client.replies)
        supports["window"] = await server_features.describe_window(client)
    name = stored_name(client.config)
    return Findings(name, supports, list(zip(asked, answers, strict=True)), client.replies, client.cost)


async def _ask_all(player: AgentConfig, client: DirectClient, asked: list[CheckQuestion]) -> list[str | None]:
    slots, console = asyncio.Semaphore(client.calls_at_once), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("questions", total=len(asked))

        async def answer(number: int) -> str | None:
            async with slots:
                given = await _ask(player, client, asked[number], number)
            bar.advance(task)
            if bar.disable and (number + 1) % _QUESTIONS_PER_LOG_LINE == 0:
                log.info(f"{number + 1}/{len(asked)} questions")
            return given

        return await asyncio.gather(*map(answer, range(len(asked))))


async def _ask(agent_config: AgentConfig, client: DirectClient, trial: CheckQuestion, number: int) -> str | None:
    """Put one question to a new player. Returns None if the model gave no usable answer, however often asked."""

    async def complete(request: Request) -> Reply:
        reply = await client.complete(request)
        if reply.stop_reason == "overflow" and request.shortest:
            raise InputError(
                f"one question does not fit the window of {client.config.spec}. "
                "Lower model.max_tokens, or give the model a longer window."
            )
        return reply

    def send(key: CallKey, request_hash: str, request: Request) -> asyncio.Future[Reply]:
        return asyncio.ensure_future(complete(request))

    player = agent_config.factory.build()
    assert isinstance(player, Player)
    model_client = ModelClient(client.config, (f"check {number}", 0), None, send)
    prompts = templates(agent_config.replacements)
    context = AgentContext(player, trial.rules, random_stream(number, "check"), prompts, model_client, log.warning)
    await context.start()
    for event in trial.history:
        await context.observe(event)
    try:
        return str(await player.act(trial.ask))
    except InvalidAnswer:
        return None
