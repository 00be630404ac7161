"""How a study is run. None of this is part of an episode."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from actors.base.errors import InputError, describe_unknown
from actors.base.type_checks import allowed_types
from simulator.runtime.people.seating import SeatOptions, seating_from

RUNTIMES = ("ray", "inline")
EPISODE_TIMEOUT = 86_400.0
STALL_TIMEOUT = 60.0
_MIN_STALL_TIMEOUT = 2


@dataclass(frozen=True, kw_only=True)
class Options:
    runtime: str = "ray"
    address: str | None = None
    max_in_flight: int | None = None
    rpm: int | None = None
    tpm: int | None = None
    budget: float | None = None
    retry_failed: bool = False
    # Whether to go on where that pays again for what the folder holds: after an edit, an upgrade or damage.
    pay_again: bool = False
    episode_timeout: float = EPISODE_TIMEOUT
    stall_timeout: float = STALL_TIMEOUT
    progress: bool = True
    # Whether to stay until the batches that are out have been answered.
    wait: bool = True
    # How people are seated: the fields of `SeatOptions`.
    people: SeatOptions = dataclasses.field(default_factory=SeatOptions)

    def __post_init__(self) -> None:
        object.__setattr__(self, "people", seating_from(self.people))
        if self.runtime not in RUNTIMES:
            raise InputError(describe_unknown("runtime", str(self.runtime), RUNTIMES))
        if self.address is not None and not (self.on_ray and isinstance(self.address, str)):
            raise InputError(
                "address names a Ray cluster, as text, and the inline runtime uses none. Drop one of them."
            )
        for name, most in (("max_in_flight", 100_000), ("rpm", 10**9), ("tpm", 10**12)):
            value = getattr(self, name)
            if value is not None and not (type(value) is int and 1 <= value <= most):
                raise InputError(f"{name.replace('_', '-')} must be a whole number from 1 to {most:,}, not {value!r}.")
        for name in ("retry_failed", "pay_again", "progress", "wait"):
            if not isinstance(getattr(self, name), allowed_types(bool)):
                raise InputError(f"{name} is True or False, not {getattr(self, name)!r}.")
        if self.budget is not None and not (_is_number(self.budget) and 0 <= self.budget < math.inf):
            raise InputError(f"budget must be a number of US dollars, such as 25 or 0.5, not {self.budget!r}.")
        if not (_is_number(self.episode_timeout) and self.episode_timeout > 0):
            raise InputError(f"episode-timeout must be a number of seconds above 0, not {self.episode_timeout!r}.")
        if not (_is_number(self.stall_timeout) and self.stall_timeout >= _MIN_STALL_TIMEOUT):
            raise InputError(
                f"stall-timeout must be a number of seconds, at least {_MIN_STALL_TIMEOUT}, not {self.stall_timeout!r}."
            )

    @property
    def on_ray(self) -> bool:
        return self.runtime == "ray"


def options_from(given: Mapping[str, Any]) -> Options:
    """Build Options from keyword arguments. Raises TypeError for an unknown one."""
    names = [field.name for field in fields(Options)]
    if unknown := given.keys() - set(names):
        raise TypeError(describe_unknown("argument", unknown.pop(), names))
    return Options(**given)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
