"""Renders a GGUF file's chat template in Python, so that its thinking can be checked before the model is loaded."""

import contextlib
import json
import re
from functools import cache
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from actors.models.chat_template import ThinkingSwitch, format_fixed_date, opens_thinking
from actors.models.config import ModelConfig
from actors.models.local.preparation import PreparedModel
from actors.models.thinking import thinking_arguments

# Marks the text that training learns from. Only transformers knows this tag.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
_QUESTION = [{"role": "user", "content": "Choose a move."}]


def thinking_switch(config: ModelConfig, prepared: PreparedModel) -> ThinkingSwitch:
    async def render(messages: list[dict[str, str]], arguments: dict[str, Any]) -> str:
        return _render(prepared.chat_template, messages, arguments)

    return ThinkingSwitch(config, render)


def always_thinks(template: str) -> bool:
    return opens_thinking(_render(template, _QUESTION, thinking_arguments("none")))


def can_think(template: str) -> bool:
    off, on = (_render(template, _QUESTION, thinking_arguments(effort)) for effort in ("none", "high"))
    return opens_thinking(off) or on != off


def _render(template: str, messages: list[dict[str, str]], arguments: dict[str, Any]) -> str:
    """Return the prompt, or "" if the template fails here. llama.cpp may still take it, and says so if it does not."""
    usual = {"add_generation_prompt": True, "bos_token": "", "eos_token": "", "strftime_now": format_fixed_date}
    with contextlib.suppress(Exception):
        return _compiled(template).render(usual | arguments, messages=messages)
    return ""


@cache
def _compiled(template: str) -> jinja2.Template:
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = json.dumps
    return jinja.from_string(_GENERATION_TAG.sub(r"\1\2with\3", template))
