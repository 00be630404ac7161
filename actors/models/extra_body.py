"""The checks on the fields that a user adds to every request."""

import json
from typing import TYPE_CHECKING

from actors.base.errors import InputError
from actors.base.keys import find_key_in_setting

if TYPE_CHECKING:
    from actors.models.config import ModelConfig

# Fields of a request that the budget, the journal or the reading of the reply depends on.
_RESERVED_FIELDS = {
    "model": "Use the model's name instead",
    "messages": "Use the setting templates instead",
    "system": "Use the setting templates instead",
    "stream": "Remove it, since replies are read whole",
    "n": "Use more seeds instead",
    "seed": "Remove it, since every call has a seed of its own",
    "response_format": "Use model.structured instead",
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "Use model.max_tokens instead"),
}


def check_extra_body(config: "ModelConfig") -> None:
    """Raise InputError for a field that cannot be sent, would override a setting, or must not be stored."""
    if found := find_key_in_setting(config.extra_body):
        raise InputError(
            f"the extra_body of {config.spec} holds {found}, and extra_body is stored with the results. Put a key in "
            f"the variable that model.api_key_env names, or a header in {config.provider.upper()}_CUSTOM_HEADERS."
        )
    for name in config.extra_body:
        if name in _RESERVED_FIELDS:
            raise InputError(f"extra_body cannot set {name}. {_RESERVED_FIELDS[name]}.")
        if name in ("temperature", "top_p", "reasoning_effort") and getattr(config, name) is not None:
            raise InputError(f"extra_body would override model.{name}. Remove one of the two from {config.spec}.")
    try:
        json.dumps(config.extra_body, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"extra_body is sent as JSON ({error}). Use only text, numbers, lists and tables.") from None
