"""Finds what the setting `prior` names."""

from pathlib import Path

from actors.base.errors import InputError
from actors.minds.priors import NO_PRIOR, PEOPLE, Prior
from simulator.study.loading.fits import read_fit
from simulator.study.setting_keys import sweep_hint
from simulator.ui.paths import expand_user


def find_prior(given: str, base: Path) -> Prior:
    """Return a built-in prior's name, or else the file of a fit. Only that file counts in an episode's id."""
    if (name := given.strip().casefold()) in (NO_PRIOR, PEOPLE):
        return name
    path = base / expand_user(given)
    if not ((path / "manifest.json").is_file() or (path.suffix == ".json" and path.is_file())):
        hint = f" {sweep_hint('prior')}" if "," in given else ""
        raise InputError(f"prior must be {NO_PRIOR}, {PEOPLE} or an explained run folder, not {given!r}.{hint}")
    return read_fit(given, base)[0]
