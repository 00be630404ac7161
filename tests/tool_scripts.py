"""Scripts in which the stand-in server calls tools, in OpenAI's form and in Anthropic's."""

import json

from tests.server import Says

ANSWER = json.dumps({"explanation": "So.", "answer": "F"})


def calling(*calls, **extra):
    """A reply that calls each (name, arguments)."""
    written = [
        {
            "id": f"id{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(calls)
    ]
    return Says(None, "tool_calls", {"tool_calls": written, **extra})


def results_in(call):
    return [message["content"] for message in call.body["messages"] if message["role"] == "tool"]


def once(*calls):
    """A script that makes these calls at each question for which it may, and then answers."""
    return lambda call: calling(*calls) if call.body.get("tool_choice") == "auto" and not results_in(call) else None
