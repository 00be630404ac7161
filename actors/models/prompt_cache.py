"""Marks the ends of the parts of a prompt that later prompts will share, for caches that match only at such marks."""

import re
from typing import Any

# Fewer are not cached.
MIN_CACHED_CHARACTERS = 1000
_OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# OpenAI looks for a match at no more marks than this.
_OPENAI_MARKS = 80
_GPT_VERSION = re.compile(r"gpt-(\d+)(?:\.(\d+))?(?![\da-z])")


def split_before_aside(content: str, aside_from: int) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Split a message into a block for each line of the history, and one for the question that will not be kept.

    A history that grows within one message then has a block's end wherever an earlier prompt's history ended.
    """
    lines = re.findall(r"\s*\S.*\n?", content[:aside_from])
    return [_block(line) for line in lines], _block(content[sum(map(len, lines)) :])


def caches_only_at_marks(model: str) -> bool:
    """Whether a model is GPT-5.6 or later. These charge extra for whatever is cached, and cache all unless told."""
    found = _GPT_VERSION.search(model)
    return bool(found and (5, 6) <= (int(found[1]), int(found[2] or 0)) < (35, 0))  # Azure calls GPT-3.5 gpt-35.


def marked_for_openai(messages: list[dict[str, Any]], aside_from: int) -> list[dict[str, Any]]:
    """Return the messages with a mark at each of the latest places where an earlier prompt may have been cached."""
    marked: list[dict[str, Any]] = []
    blocks: list[dict[str, Any]] = []
    for number, message in enumerate(messages, 1):
        content = message["content"]
        if number == len(messages) and aside_from:
            history, question = split_before_aside(content, aside_from)
            content, blocks = [*history, question], blocks + history
        elif message["role"] != "assistant":
            content = [_block(content)]
            blocks += content
        marked.append(message | {"content": content})
    for block in blocks[-_OPENAI_MARKS:]:
        block |= _OPENAI_MARK
    return marked


def _block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
