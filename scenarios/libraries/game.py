"""What the games of all outside libraries share: their settings, and how their turns are grouped into rounds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from actors import Choice
from scenarios import Experiment, ReportSpec, Table, Traits, rating_phase, talk_phase
from scenarios.libraries.library import INSTALLED, Library, LibraryVersion

Seats = Annotated[int, Meta(ge=1, le=1000, description="The number of players")]
MaxMoves = Annotated[int, Meta(ge=1, description="An episode that is not over after this many moves fails")]


class LibraryGame(Experiment):
    """A game that an outside library referees. By default there is no talk and there are no ratings."""

    _version = 1
    _library: ClassVar[Library]
    # The library's own parameters of this game, each of which is a setting.
    _parameters: ClassVar[tuple[str, ...]] = ()

    talk_rounds = 0
    ratings = "none"
    library_version: LibraryVersion = INSTALLED

    _takes_any_seats: ClassVar[bool] = False

    def traits(self) -> Traits:
        return super().traits()._replace(seats_follow_players=self._takes_any_seats)

    def resolved_settings(self) -> Mapping[str, Any]:
        return self._library.resolved(self.library_version)

    def __report__(self) -> ReportSpec:
        return ReportSpec(is_competitive=True)

    def given_parameters(self) -> dict[str, Any]:
        """Return the library's parameters that are set."""
        values = {name: getattr(self, name) for name in self._parameters}
        return {name: str(v) if isinstance(v, Path) else v for name, v in values.items() if v is not None}


def game_class(
    name: str, base: type[LibraryGame], summary: str, defaults: Mapping[str, Any], seats: int | None, /, **members: Any
) -> type:
    """Make the scenario for one game. `defaults` are its parameters. Given `seats`, their number can be set."""
    hints: dict[str, Any] = {}
    for key, default in defaults.items():
        if isinstance(default, bool | int | float | str | list) and not hasattr(base, key):
            kind: Any = Path if key.endswith("_file") else type(default)
            hints[key] = Annotated[kind | None, Meta(description=f"The library's own. Its default is {default!r:.60}")]
    members |= {"_parameters": tuple(hints), **dict.fromkeys(hints)}
    if seats is not None:
        members |= {"seats": seats, "_takes_any_seats": True}
        hints["seats"] = Seats
    return type(name, (base,), {"__module__": base.__module__, "__doc__": summary, "__annotations__": hints} | members)


def legal_choice(names: Sequence[str]) -> Choice:
    """Return a choice among a library's moves. Those that differ only by case, as bxc3 and Bxc3, are numbered."""
    folded = [name.casefold() for name in names]
    if len(set(folded)) < len(folded):
        names = [f"{name} #{at}" if folded.count(name.casefold()) > 1 else name for at, name in enumerate(names)]
    return Choice(*names)


class Rounds:
    """Groups turns into rounds, and holds the talk and ratings between them.

    A round ends when the turn comes back to a seat that has moved in it. Counting each move instead would tell a
    seat how many hidden moves another has made.
    """

    def __init__(self, game: LibraryGame, table: Table, show_everyone: Callable[[], None]) -> None:
        self._game, self._table, self._show_everyone = game, table, show_everyone
        self._moved: set[int] = set()
        self._last: Sequence[int] = ()

    def has_come_round(self, movers: Sequence[int]) -> bool:
        return not self._moved.isdisjoint(movers) and (len(movers) > 1 or movers != self._last)

    async def before_turn(self, movers: Sequence[int], starts_round: bool | None = None) -> None:
        game, table, is_first = self._game, self._table, not self._last
        starts_round = self.has_come_round(movers) if starts_round is None else starts_round
        if starts_round and not is_first:
            table.next_round()
            await rating_phase(game, table, is_last=False)
            self._moved.clear()
        if (game.talk_rounds if is_first else starts_round and game.talk_between) > 0:
            self._show_everyone()
            await talk_phase(game, table, is_first)
        self._moved.update(movers)
        self._last = movers

    async def finish(self, payoffs: Iterable[float]) -> None:
        """Pay the library's totals. Each seat learns only its own, since another's can give its secrets away."""
        self._show_everyone()
        self._table.end_round(payoffs)
        await rating_phase(self._game, self._table)
