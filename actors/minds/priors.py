"""The setting `prior`, which names the population that an agent expects another player to come from."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from msgspec import Meta

from actors.base.errors import InputError
from actors.base.settings import NAMES_A_FIT
from actors.minds.rule_language.terms import RuleGame

if TYPE_CHECKING:
    from actors.minds.strategies.lining_up import LinedUp

NO_PRIOR, PEOPLE = "none", "people"
# One of those names, or a file of populations.
Prior: TypeAlias = str | Path
PriorSetting: TypeAlias = Annotated[
    str,
    Meta(description="Whose strategies it expects: none, people, or the subjects of an explained run folder"),
    NAMES_A_FIT,
]


def lined_up_prior(prior: Prior, game: RuleGame) -> "LinedUp | None":
    """Return the prior's population for a game. Raises InputError if it was fitted to no game of that kind."""
    if prior == NO_PRIOR:
        return None
    return _lined_up(prior, game, None if prior == PEOPLE else Path(prior).stat().st_mtime_ns)


@lru_cache(maxsize=256)
def _lined_up(prior: Prior, game: RuleGame, _saved_at: int | None) -> "LinedUp":
    from actors.minds.strategies.lining_up import line_up  # NumPy is slow to import.
    from actors.minds.strategies.storage import decode_populations, people_file

    populations = decode_populations(people_file() if prior == PEOPLE else Path(prior).read_bytes())
    try:
        return line_up(populations, game)
    except InputError as error:
        raise InputError(f"the prior {prior} {error}. Use prior={NO_PRIOR}, or explain a log of this game.") from None
