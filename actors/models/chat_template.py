"""Finds out from a chat template whether its model will think, and refuses a setting that it ignores."""

import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec import structs

from actors.models.config import THINKING_CAP, ModelConfig
from actors.models.errors import PermanentError
from actors.models.provider import (
    NO_SYSTEM_ROLE,
    ChatMessage,
    Reply,
    Request,
    ToolSpec,
    messages_of,
    tools_of,
    without_system_role,
)
from actors.models.thinking import has_plainly_thought, open_thinking_tag, thinking_arguments

# Returns the prompt that the template makes of some messages and its own arguments.
Render = Callable[[list[dict[str, str]], dict[str, Any]], Awaitable[str]]

# Some chat templates write today's date into the prompt, which would change the replies from day to day.
_FIXED_DATE = datetime(2025, 1, 1)
_SAMPLE = Request((ChatMessage("system", "You play a game."), ChatMessage("user", "Choose a move.")), {}, 0, 1)
_SAMPLE_TOOL = ToolSpec("sample_tool", "Does nothing.", {"type": "object", "properties": {}, "required": []})
_SWITCHES = ("enable_thinking", "thinking")

THINK_TAG = "<think>"

# Marks the text that training learns from. Only transformers knows this tag.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_QUESTION = [{"role": "user", "content": "Choose a move."}]


def format_fixed_date(pattern: str) -> str:
    """Stands for `strftime_now` in every template."""
    return _FIXED_DATE.strftime(pattern)


def with_usual(arguments: dict[str, Any]) -> dict[str, Any]:
    """Add the arguments that every template gets."""
    return {"add_generation_prompt": True, "strftime_now": format_fixed_date} | arguments


def opens_thinking(prompt: str) -> bool:
    """Whether a prompt forces thinking: it ends in an opening tag, or before gpt-oss's channel."""
    return bool(open_thinking_tag(prompt)) or prompt.endswith("<|start|>assistant")


def unless_it_thought(reply: Reply, request: Request, config: ModelConfig) -> Reply:
    """Return the reply, or raise PermanentError if the model thought with reasoning off and no schema."""
    if request.reasoning_effort == "none" and not reply.constrained and has_plainly_thought(reply):
        raise PermanentError(
            f"{config.spec} thought although its reasoning_effort is none, since its chat template has no switch. "
            "Remove model.structured=never, or choose another model."
        )
    return reply


class ThinkingMode(NamedTuple):
    """How to prompt a model so that it thinks, or does not."""

    thinks: bool
    # The template's arguments.
    arguments: dict[str, Any]
    has_system_role: bool = True
    # The tag with which the template itself opens the thinking.
    opened_by: str = ""
    # Whether the engine is to write THINK_TAG for the model, which might otherwise skip its thinking.
    needs_tag: bool = False

    def adapt(self, request: Request, config: ModelConfig) -> Request:
        """Return the request as the engine is to get it."""
        if self.thinks and request.top_logprobs:
            raise PermanentError(
                f"{config.spec} thinks first, so its first token is no decision. "
                "Choose another model, or remove decide=probabilities."
            )
        if self.thinks and config.max_tokens is None and request.max_tokens >= config.reply_cap:
            # The default cap was chosen before anyone knew that this model thinks unasked.
            request = structs.replace(request, max_tokens=max(request.max_tokens, THINKING_CAP))
        has_system_prompt = request.messages[0].role == "system"
        return without_system_role(request) if has_system_prompt and not self.has_system_role else request


class ThinkingSwitch:
    """Tries a template on a sample prompt, once for each reasoning effort."""

    def __init__(self, config: ModelConfig, render: Render, thinks_by_default: bool = False) -> None:
        self._config = config
        self._given: dict[str, Any] = config.request_fields.get("chat_template_kwargs", {})
        self._render = render
        self._thinks_by_default = thinks_by_default
        self._modes: dict[str | None, ThinkingMode] = {}
        self._effort_by_prompt: dict[str, str | None] = {}

    async def mode(self, effort: str | None) -> ThinkingMode:
        """Return how to prompt for this effort, or raise PermanentError if the template cannot give it."""
        if effort not in self._modes:
            mode = await self._find_mode(effort)
            prompt = await self._prompt(mode)
            if mode.thinks and (other := self._effort_by_prompt.setdefault(prompt, effort)) != effort:
                raise PermanentError(
                    f"{self._config.spec} gets the same prompt with reasoning_effort {other or 'unset'} and "
                    f"{effort or 'unset'}, since its chat template has no such levels. Use only one of them."
                )
            if mode.thinks and opens_thinking(prompt):
                mode = mode._replace(opened_by=open_thinking_tag(prompt), needs_tag=False)
            self._modes[effort] = mode
        return self._modes[effort]

    async def require_tools(self, effort: str | None) -> None:
        """Raise PermanentError if the template would not show a model its tools."""
        mode, tools = await self.mode(effort), tools_of(structs.replace(_SAMPLE, tools=(_SAMPLE_TOOL,)))
        prompt = await self._prompt(mode._replace(arguments=mode.arguments | {"tools": tools}))
        if prompt and _SAMPLE_TOOL.name not in prompt:
            raise PermanentError(
                f"{self._config.spec} cannot call tools, since its chat template has no place for them. "
                "Choose a model that was trained to call tools, or remove the setting tools."
            )

    async def _find_mode(self, effort: str | None) -> ThinkingMode:
        spec, wanted = self._config.spec, self._wants_thinking(effort)
        off = ThinkingMode(False, self._arguments(None, thinks=False))
        try:
            prompt = await self._prompt(off)
        except Exception as error:  # A template raises whatever it likes, and says why only in words.
            if not NO_SYSTEM_ROLE.search(f"{error} {error.__cause__}"):
                raise
            off = off._replace(has_system_role=False)
            prompt = await self._prompt(off)
        on = ThinkingMode(True, self._arguments(effort, thinks=True), off.has_system_role)
        if opens_thinking(prompt):
            if wanted is False:
                raise PermanentError(
                    f"{spec} always thinks, so its reasoning cannot be turned off. "
                    "Remove that setting, or choose a model whose chat template has a switch."
                )
            return on
        if not wanted:
            return on if wanted is None and self._thinks_by_default else off
        if await self._prompt(on) != prompt:
            return on._replace(needs_tag=THINK_TAG in prompt)
        # Granite 3.3 reads its switch only when it writes the system prompt itself.
        on, off = on._replace(has_system_role=False), off._replace(has_system_role=False)
        if (prompt := await self._prompt(on)) != await self._prompt(off):
            return on._replace(needs_tag=THINK_TAG in prompt)
        raise PermanentError(
            f"{spec} cannot be made to think, since its chat template has no switch for it. "
            "Remove reasoning_effort, or choose a model that thinks."
        )

    def _wants_thinking(self, effort: str | None) -> bool | None:
        wishes = {bool(self._given[name]) for name in _SWITCHES if name in self._given}
        if effort:
            wishes.add(effort != "none")
        if len(wishes) > 1:
            raise PermanentError(
                f"the settings of {self._config.spec} turn thinking both on and off. "
                "Use reasoning_effort alone, and remove the switch from chat_template_kwargs."
            )
        return wishes.pop() if wishes else None

    def _arguments(self, effort: str | None, thinks: bool) -> dict[str, Any]:
        ours = {"date_string": format_fixed_date("%d %b %Y")} | thinking_arguments(effort)
        return ours | self._given | dict.fromkeys(_SWITCHES, thinks)

    async def _prompt(self, mode: ThinkingMode) -> str:
        return await self._render(messages_of(mode.adapt(_SAMPLE, self._config)), mode.arguments)


def thinking_switch(config: ModelConfig, template: str) -> ThinkingSwitch:
    """Return a switch that renders the template in Python, so that no model need be loaded."""

    async def render(messages: list[dict[str, str]], arguments: dict[str, Any]) -> str:
        return _render(template, messages, arguments)

    return ThinkingSwitch(config, render)


def always_thinks(template: str) -> bool:
    return opens_thinking(_render(template, _QUESTION, thinking_arguments("none")))


def can_think(template: str) -> bool:
    off, on = (_render(template, _QUESTION, thinking_arguments(effort)) for effort in ("none", "high"))
    return opens_thinking(off) or on != off


def _render(template: str, messages: list[dict[str, str]], arguments: dict[str, Any]) -> str:
    """Return the prompt, or "" if the template fails here. llama.cpp may still take it."""
    with contextlib.suppress(Exception):
        return _compiled(template).render({"bos_token": "", "eos_token": ""} | with_usual(arguments), messages=messages)
    return ""


@cache
def _compiled(template: str) -> jinja2.Template:
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = json.dumps
    return jinja.from_string(_GENERATION_TAG.sub(r"\1\2with\3", template))
