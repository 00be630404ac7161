"""Classifies a server's errors as transient, permanent, or really a reply about one prompt."""

import email.utils
import json
import math
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec import structs

from actors.answers.reading import replace_surrogates
from actors.base.keys import hide_keys
from actors.models.errors import ModelError, NoReplyError, PermanentError, RateLimitError, RejectedError, TransientError
from actors.models.provider import Reply, Request, empty_reply
from actors.models.services import HostedConfig

CHECK_SETTINGS = " Check the model's name and settings."

_MAX_CAUSES = 10

_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend.limit|billing_not_active|usage limits", re.I)
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum (?:context|model|prompt) length|(?:prompt|input) is too long"
    r"|exceeds? (?:the )?(?:available |model's )?context"
    r"|(?:longer|greater) than the (?:model's )?context length|context length of only"  # SGLang, Together, LM Studio
    r"|input token count.{0,20} exceeds|input tokens exceed"  # Gemini, OpenAI
    r"|reduce the length of the messages"  # Groq
    r"|`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)"  # Together, TGI
    r"|input length \(\d+ tokens\) exceeds"  # SGLang
    r"|than max_model_len",  # vLLM
    re.I,
)
_CUT_OFF = re.compile(r"max_tokens or model output limit was reached|max completion tokens reached", re.I)
# Groq checks a reply against the schema only after writing it, and llama.cpp's server fails on one it cannot parse.
_MALFORMED = re.compile(r"json_validate_failed|output_parse_failed|tool_use_failed|output that does not match")
_FILTERED = re.compile(r"content.filter|content_policy_violation|invalid_prompt", re.I)
_MODERATED = re.compile(r"requires moderation|flagged_input", re.I)  # OpenRouter
_RATE_LIMITED = re.compile(r"rate_limit_exceeded|tokens per min", re.I)
_LIMIT_AND_REQUESTED = re.compile(r"Limit:? (\d+),(?: Used:? \d+,)? Requested:? (\d+)")


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # The decoded JSON, or the text of an error that is not JSON.
    body: Any


def body_text(body: object) -> str:
    return body if isinstance(body, str) else json.dumps(body, default=str)


def is_overflow(status: int, body: object) -> bool:
    """Whether an error says that the request does not fit the model's window."""
    text = body_text(body)
    if status < 400 or status in (401, 402, 403, 407, 429) or _RATE_LIMITED.search(text):
        return False
    # What a model wrote may come with an error about its form.
    return status == 413 or bool(_OVERFLOW.search(text) and not (_CUT_OFF.search(text) or _MALFORMED.search(text)))


def token_limit_exceeded(status: int, body: object) -> int:
    """Return by how many tokens one request alone is over a limit by the minute, which no wait helps."""
    text = body_text(body)
    found = _LIMIT_AND_REQUESTED.search(text) if status in (413, 429) and "token" in text else None
    return max(int(found[2]) - int(found[1]), 0) if found and int(found[1]) else 0


def error_as_reply(config: HostedConfig, request: Request, status: int, body: object) -> Reply | None:
    """Return an empty reply if the error concerns only this prompt or its answer, and otherwise None.

    The server's words are never used as an answer.
    """
    text, details = body_text(body), safe_excerpt(config, error_message(body))
    if is_overflow(status, body):
        return empty_reply("overflow", config.name)
    # A 403 that is no router's moderation, or a page of text, comes from something in front of the model.
    is_filter = status == 403 and not _MODERATED.search(text)
    if status in (401, 402, 407, 429) or is_filter or isinstance(body, str) or _RATE_LIMITED.search(text):
        return None
    if _CUT_OFF.search(text) or _MALFORMED.search(text):
        # The tokens are billed, though their number is not given. What was written may be reasoning.
        written = _error_field(body, "failed_generation")
        if _CUT_OFF.search(text) or ("json_validate_failed" in text and not written):
            return Reply("", "length", config.name, output_tokens=request.max_tokens, stop_details=details)
        return Reply("", "other", config.name, thinking=written or None, stop_details=details)
    if status < 500 and (_FILTERED.search(text) or _MODERATED.search(text)):
        return structs.replace(empty_reply("refusal", config.name), stop_details=details)
    return None


def reply_or_raise(config: HostedConfig, request: Request, response: HttpResponse) -> Reply:
    """Return the reply that an HTTP error stands for, or else raise the matching ModelError."""
    if reply := error_as_reply(config, request, response.status, response.body):
        return reply
    raise status_error(config, response)


def status_error(config: HostedConfig, response: HttpResponse) -> ModelError:
    """Return the ModelError for an HTTP error that is no reply."""
    status, headers, body = response
    text = body_text(body)
    summary = f"HTTP {status}: {safe_excerpt(config, error_message(body))}"
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text)):
        return PermanentError(f"{config.spec} has no quota left ({summary}). Add credit or raise the spend limit.")
    if token_limit_exceeded(status, body):
        return PermanentError(
            f"one call to {config.spec} is over the account's limit on tokens ({summary}). Raise that limit, set "
            "model.context_window below it, or lower model.max_tokens."
        )
    if status in (413, 429):
        advice = "; if one request is over the limit, set model.context_window" if status == 413 else ""
        return RateLimitError(summary + advice, _retry_after(headers))
    if status in (408, 409) or status >= 500:
        return TransientError(summary, _retry_after(headers))
    if status == 407 or (status == 403 and isinstance(body, str)):
        return PermanentError(f"{config.server} refused access ({summary}). A firewall or a proxy may be in the way.")
    if status == 401 or (status == 403 and "logprobs" not in text):
        return PermanentError(f"{config.spec} refused access ({summary}). {config.key_advice}")
    if status == 404:
        return PermanentError(f"{config.spec} was not found ({summary}). Check the model's name and the base URL.")
    return RejectedError(f"{config.spec} rejected the request ({summary}).{CHECK_SETTINGS}")


def with_embedded_status(config: HostedConfig, response: HttpResponse) -> HttpResponse:
    """Bring out a 4xx error that is inside a 200, as OpenRouter sends. Raise NoReplyError for others."""
    match response.body:
        case {"error": dict() as error} | {"choices": [{"error": dict() as error}, *_]} if response.status < 300:
            code = str(error.get("code"))
            if code.isdecimal() and 400 <= int(code) < 500:
                return HttpResponse(int(code), response.headers, error)
            raise NoReplyError(f"the server broke off its reply ({safe_excerpt(config, error_message(error))})")
    return response


def connection_error(config: HostedConfig, error: BaseException, *, was_sent: bool) -> ModelError:
    """Build the error for a failed connection. `was_sent` says whether the request may have arrived."""
    causes = [error]
    while len(causes) < _MAX_CAUSES and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, PermanentError):
            return cause
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return PermanentError(
                f"the certificate of {config.server} is not trusted ({cause.verify_message}). "
                "If it is your organisation's own, name its authority's file in SSL_CERT_FILE."
            )
    text = safe_excerpt(config, f"no reply from {config.server}: {str(error) or type(error).__name__}")
    return NoReplyError(text) if was_sent else TransientError(text)


def redirect_error(config: HostedConfig, status: int, target: str) -> PermanentError:
    where = safe_excerpt(config, target.partition("?")[0])
    return PermanentError(
        f"{config.server} redirects calls to {where} (HTTP {status}). If you trust that address, correct the base URL."
    )


def safe_excerpt(config: HostedConfig, text: str) -> str:
    """Return the start of a text as one line without secrets. Servers echo keys, whole or in part."""
    for secret in (config.key, urlsplit(config.address or "").password):
        if secret and len(secret) >= 4:
            text = text.replace(secret, "[key]")
    text = re.sub(r"://[^/@\s]*@", "://", text)  # A proxy's user and password.
    return replace_surrogates(" ".join(re.sub(r"\bsk-[\w*.-]{4,}", "[key]", hide_keys(text)).split()))[:300]


def _error_field(body: object, name: str) -> str:
    inner = body.get("error", body) if isinstance(body, dict) else None
    return str(inner.get(name) or "") if isinstance(inner, dict) else ""


def error_message(body: object) -> str:
    body = body[0] if isinstance(body, list) and len(body) == 1 else body  # Gemini's errors come in a list.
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
