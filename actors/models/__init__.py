"""The API for writing a model provider."""

from actors.models.config import IN_REQUEST, NOT_IN_ID, ModelConfig
from actors.models.errors import NoReplyError, PermanentError, RateLimitError, TransientError
from actors.models.provider import Abilities, ChatMessage, Provider, Reply, Request, Route, ToolCall, ToolSpec

__all__ = [
    "IN_REQUEST",
    "NOT_IN_ID",
    "Abilities",
    "ChatMessage",
    "ModelConfig",
    "NoReplyError",
    "PermanentError",
    "Provider",
    "RateLimitError",
    "Reply",
    "Request",
    "Route",
    "ToolCall",
    "ToolSpec",
    "TransientError",
]
