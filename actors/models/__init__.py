"""The API for writing a model provider."""

from actors.models.config import NOT_IN_ID, ModelConfig
from actors.models.errors import PermanentError, RateLimitError, TransientError
from actors.models.provider import Abilities, ChatMessage, Provider, Reply, Request

__all__ = [
    "NOT_IN_ID",
    "Abilities",
    "ChatMessage",
    "ModelConfig",
    "PermanentError",
    "Provider",
    "RateLimitError",
    "Reply",
    "Request",
    "TransientError",
]
