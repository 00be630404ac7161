"""What a server supports, found by trying it: many accept a parameter and then ignore it."""

import json

from actors.answers.specs import Choice
from actors.answers.text import Text
from actors.core.drawn_moves import MAX_OPTIONS
from actors.models.config import BUILT_IN_PROVIDERS, provider_class
from actors.models.provider import ChatMessage, RejectedError, Reply, Request
from simulator.checks.model.direct_client import DirectClient

_SYSTEM = ChatMessage("system", "You answer in few words.")
# No model would say this unless a schema made it.
_UNGUESSABLE = "quartz-71"


async def check_schema(client: DirectClient) -> str:
    if not provider_class(client.config.provider).abilities.schema:
        return "no: its provider takes none, so answers are read from free text"
    reply = await _ask(client, "Name a colour, in JSON.", Choice(_UNGUESSABLE).json_schema(0), seed=0)
    if not reply.constrained and client.config.provider in BUILT_IN_PROVIDERS:
        return "no: it is not sent, so answers are read from free text"
    if reply.stop_reason != "stop":
        return f"not known: the reply ended with {reply.stop_reason!r}"
    try:
        followed = json.loads(reply.text) == {"answer": _UNGUESSABLE}
    except ValueError:
        followed = False
    return "yes" if followed else "no: it is accepted but not enforced, so answers are read from free text"


async def check_seed(client: DirectClient) -> str:
    if not provider_class(client.config.provider).abilities.seed:
        return "no: its provider takes none, so a new run will not repeat an old one"
    question, form = 'Make up a name for a ship. Reply as a JSON object with "message".', Text(4).json_schema(0)
    first, again, other = [(await _ask(client, question, form, seed)).text for seed in (1, 1, 2)]
    if first != again:
        return "no: one seed gave two replies, so a new run will not repeat an old one"
    return "yes" if first != other else "not known: two seeds gave the same reply"


async def why_no_probabilities(client: DirectClient) -> str | None:
    """Return why the model's first token cannot be read as a decision, or None if it can."""
    config = client.config
    if not provider_class(config.provider).abilities.probabilities:
        return "its provider gives none"
    messages = (_SYSTEM, ChatMessage("user", "Reply with F or J alone."))
    request = Request(messages, {}, 0, 1, 1.0, reasoning_effort=config.reasoning_effort, top_logprobs=MAX_OPTIONS)
    try:
        reply = await client.complete(request)
    except RejectedError as error:
        return str(error).removesuffix(".")
    if reply.thinking or (reply.logprobs and "think" in reply.logprobs[0][0].lower()):
        return "the model thinks before its first token; set model.reasoning_effort=none"
    return None if len(reply.logprobs or ()) > 1 else "its reply held no alternatives for the first token"


def describe_thinking(replies: list[Reply]) -> str:
    count = sum(bool(reply.thinking or reply.reasoning_tokens) for reply in replies)
    if not count:
        return "none seen"
    return f"yes, in {count} of {len(replies)} replies; it is stored, and no other seat sees it"


async def describe_window(client: DirectClient) -> str:
    tokens = await client.window()
    return f"{tokens:,} tokens" if tokens else "not stated by the server"


async def _ask(client: DirectClient, question: str, schema: dict[str, object], seed: int) -> Reply:
    config, messages = client.config, (_SYSTEM, ChatMessage("user", question))
    return await client.complete(Request(messages, schema, seed, config.reply_cap, 1.0, None, config.reasoning_effort))
