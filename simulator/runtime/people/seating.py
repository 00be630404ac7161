"""How people are seated. None of this is part of an episode."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any
from urllib.parse import urlsplit

from actors.base.errors import InputError, describe_unknown
from scenarios.framework.text_files import read_text
from simulator.study.arm import Arm
from simulator.ui.paths import expand_user

OWN_CODES = "unique"
WAYS = ("terminal", "browser")
_BROWSER_ONLY = ("host", "port", "public_url", "participant_param")
_MAX_CONSENT_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class SeatOptions:
    via: str | None = None
    host: str | None = None
    port: int | None = None
    public_url: str | None = None
    consent: str | PathLike[str] | None = None
    participant_param: str | None = None
    # Seconds for each answer.
    time_limit: float | None = None
    completion_code: str | None = None

    def __post_init__(self) -> None:
        if self.via is not None and self.via not in WAYS:
            raise InputError(f"via is terminal or browser, not {self.via!r}.")
        for name in ("host", "public_url", "participant_param", "completion_code"):
            if (text := getattr(self, name)) is not None and not (isinstance(text, str) and text.strip()):
                raise InputError(f"{name.replace('_', '-')} must be some text, not {text!r}.")
        if not isinstance(self.consent, str | PathLike | None):
            raise InputError(f"consent must be the name of a text file, not {self.consent!r}.")
        if self.port is not None and not (type(self.port) is int and 0 <= self.port <= 65535):
            raise InputError(f"port must be a whole number from 0 to 65535, not {self.port!r}.")
        limit = self.time_limit
        if limit is not None and not (type(limit) in (int, float) and 0 < limit < math.inf):
            raise InputError(f"time-limit must be a number of seconds above 0, not {limit!r}.")
        if self.public_url and not _is_web_address(self.public_url):
            raise InputError(f"public-url must look like https://games.example.org, not {self.public_url!r}.")
        if self.completion_code == OWN_CODES and self.participant_param == "PROLIFIC_PID":
            raise InputError(
                "Prolific accepts only the study's own completion code, so unique ones would be rejected. "
                "Give the study's completion URL as the completion-code."
            )
        if self.via == "terminal" and (given := [name for name in _BROWSER_ONLY if getattr(self, name) is not None]):
            raise InputError(f"{given[0].replace('_', '-')} is for a browser. Drop it, or drop --via terminal.")

    def consent_text(self) -> str:
        if self.consent is None:
            return ""
        if not (text := read_text(expand_user(self.consent), _MAX_CONSENT_BYTES).strip()):
            raise InputError(f"the consent file {self.consent} is empty. Write in it what people agree to.")
        return text

    def uses_terminal(self, arms: Sequence[Arm]) -> bool:
        """Whether people play in the terminal. Raises InputError if they are to, and cannot."""
        if self.via == "browser" or any(getattr(self, name) is not None for name in _BROWSER_ONLY):
            return False
        if any(len(arm.people) > 1 for arm in arms):
            obstacle = "several people in one game would read each other's secrets in one terminal"
        elif not _has_standard_input():
            obstacle = "there is no standard input to read answers from here"
        else:
            return True
        if self.via == "terminal":
            raise InputError(f"{obstacle}. Use --via browser.")
        return False

    def check_for(self, arms: Sequence[Arm]) -> None:
        """Raise InputError if these arms cannot be seated so."""
        if any(arm.people for arm in arms):
            self.consent_text()
            self.uses_terminal(arms)
        elif given := [field.name for field in fields(self) if getattr(self, field.name) is not None]:
            raise InputError(f"{given[0].replace('_', '-')} is for people, and none plays. Add --player human.")


def seating_from(given: Any) -> SeatOptions:
    if isinstance(given, SeatOptions):
        return given
    names = [field.name for field in fields(SeatOptions)]
    if not isinstance(given, Mapping | None):
        raise InputError(f'people must be a dict, as in {{"via": "browser"}}, not {given!r}.')
    if unknown := [key for key in given or () if key not in names]:
        raise InputError(f"in people: {describe_unknown('key', str(unknown[0]), names)}")
    return SeatOptions(**(given or {}))


def _is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
    except ValueError:
        return False
    return address.scheme in ("http", "https") and bool(address.hostname) and not (address.query or address.fragment)


def _has_standard_input() -> bool:
    """Whether standard input can be polled. A notebook's leads nowhere."""
    try:
        sys.stdin.fileno()
    except (AttributeError, OSError, ValueError):
        return False
    return os.name == "posix" and "ipykernel" not in sys.modules
