"""Sorting a server's errors into those that pass, those that do not, and those that are really replies."""

import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from actors.answers.reading import storable
from actors.models.base import PassingError, PermanentError, RateLimited, Rejected, Reply, Unheard, unanswered
from actors.models.config import ModelConfig

CHECK_SETTINGS = " Check the model's name and settings."

_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend.limit|billing_not_active|usage limits", re.I)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|maximum model length|prompt is too long"
    r"|exceeds? (?:the )?(?:available |model's )?context",
    re.I,
)
_NEVER_SENT = re.compile(r"Cannot connect|ConnectError|Connection timeout|ConnectTimeout")
_FILTERED = re.compile(r"content_filter|content_policy_violation|invalid_prompt", re.I)


def body_text(body: object) -> str:
    return body if isinstance(body, str) else json.dumps(body, default=str)


def reply_or_raise(config: ModelConfig, status: int, headers: Mapping[str, str], body: object) -> Reply:
    """An empty reply if the fault lies with this one prompt. The server's own words never become an answer."""
    text = body_text(body)
    said = f"HTTP {status}: {redacted(config, _message(body))[:300]}"
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text)):
        raise PermanentError(f"{config.spec} has no quota left ({said}). Add credit or raise the spend limit.")
    if status in (408, 409, 429) or status >= 500:
        raise (RateLimited if status == 429 else PassingError)(said, _retry_after(headers))
    if status in (401, 403):
        fix = f"Check the key in {config.key_variable}" if config.key else f"Set a key in {config.key_variable}"
        raise PermanentError(f"{config.spec} refused access ({said}). {fix}.")
    if status == 404:
        raise PermanentError(f"{config.spec} was not found ({said}). Check the model's name and the base URL.")
    if status == 413 or _OVERFLOW.search(text):
        return unanswered("overflow", config.name)
    if _FILTERED.search(text):
        return unanswered("refusal", config.name)
    raise Rejected(f"{config.spec} rejected the request ({said}).{CHECK_SETTINGS}")


def unreachable(config: ModelConfig, error: Exception) -> PassingError:
    cause = error.__cause__ or error
    fault = PassingError if _NEVER_SENT.search(f"{type(cause).__name__} {cause}") else Unheard
    return fault(redacted(config, f"no reply from {config.server}: {str(cause) or type(cause).__name__}")[:300])


def redacted(config: ModelConfig, text: str) -> str:
    """Servers echo keys in their errors, whole or starred out in part."""
    for secret in (config.key, urlsplit(config.address or "").password):
        if secret and len(secret) >= 4:
            text = text.replace(secret, "[key]")
    return storable(" ".join(re.sub(r"\bsk-[\w*.-]{4,}", "[key]", text).split()))


def _message(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return body_text(body)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) / per_second
        except ValueError:
            date = email.utils.parsedate_tz(value)
            seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
