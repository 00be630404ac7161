"""The players `axelrod/NAME`."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

from actors import Action, Ask, InputError, Player, Rules, agent_context
from actors.minds.cooperation import is_cooperation
from actors.minds.move_inference import listed_actions, payoff_table
from scenarios.libraries.library import AXELROD, FromLibrary, LibraryCatalogue, spelt_like


class AxelrodPlayer(FromLibrary, Player):
    _version = 1
    _library = AXELROD
    _strategy: ClassVar[str]

    async def start(self) -> None:
        axelrod, seat = AXELROD.module("axelrod"), self.rules.seat or 0
        self._own, self._other = _strategies()[self._strategy](), axelrod.Player()
        self._mine, self._theirs = (_cooperation_first(self.rules, each) for each in (seat, 1 - seat))
        self._moves = (axelrod.Action.C, axelrod.Action.D)
        reward, sucker, temptation, punishment = (
            payoff_table(self.rules)[mine, theirs][0] for mine in self._mine for theirs in self._theirs
        )
        game = axelrod.Game(r=reward, s=sucker, t=temptation, p=punishment)
        self._own.set_match_attributes(length=self.rules.rounds or float("inf"), game=game, noise=self.rules.noise)
        self._own.set_seed(self.rng.randrange(2**31))

    async def act(self, ask: Ask) -> Action:
        moves, seat, known = agent_context(self).moves, self.rules.seat or 0, len(self._own.history)
        for mine, theirs in zip(moves[seat][known:], moves[1 - seat][known:], strict=False):
            own, other = self._moves[self._mine.index(mine)], self._moves[self._theirs.index(theirs)]
            self._own.update_history(own, other)
            self._other.update_history(other, own)
        return self._mine[self._moves.index(self._own.strategy(self._other))]

    def check_for_scenario(self, scenario: Any) -> None:
        rules = scenario.sample_briefing(0)
        if not (payoff_table(rules) and all(_cooperation_first(rules, seat) for seat in (0, 1))):
            raise InputError(
                f"{type(self).__name__} plays two-seat matrix games in which each seat has two actions, one of them "
                "called cooperate, such as prisoners-dilemma."
            )


class AxelrodPlayers(LibraryCatalogue):
    """The Axelrod library's strategies for the repeated Prisoner's Dilemma."""

    prefix = "axelrod"

    def names(self) -> Mapping[str, str]:
        return {name: f"{strategy.name}." for name, strategy in _strategies().items()}

    def find(self, name: str) -> str | None:
        by_title = {strategy.name: key for key, strategy in _strategies().items()}
        return super().find(name) or by_title.get(spelt_like(name, by_title) or "")

    def new_class(self, name: str) -> type:
        strategy = _strategies()[name]
        needs = strategy().classifier
        if any(needs[key] for key in ("inspects_source", "manipulates_source", "manipulates_state")):
            self.refuse(name, "it reads or changes its opponent's code")
        return self.subclass(name, AxelrodPlayer, f"Axelrod's {strategy.name}.", _strategy=name)


@cache
def _strategies() -> dict[str, Any]:
    found = {strategy.__name__: strategy for strategy in AXELROD.module("axelrod").strategies}
    return dict(sorted(found.items()))


def _cooperation_first(rules: Rules, seat: int) -> list[Action]:
    """Return a seat's cooperation and its other action, or nothing if those are not its two."""
    actions = sorted(listed_actions(rules.specs[seat]), key=lambda action: not is_cooperation(str(action)))
    return actions if len(actions) == 2 and is_cooperation(str(actions[0])) else []
