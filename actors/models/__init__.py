"""The API for writing a model provider."""

from actors.models.config import NOT_IN_ID, ModelConfig
from actors.models.provider import (
    Abilities,
    ChatMessage,
    PermanentError,
    Provider,
    RateLimitError,
    Reply,
    Request,
    TransientError,
)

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
