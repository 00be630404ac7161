"""Bots with which a mechanism can be checked against its theory."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import msgspec

from actors import Action, Ask, Event, InputError, Observed, Player, Scored
from actors.minds.move_inference import listed_actions
from actors.planning import game_model_of
from scenarios.mechanisms.rounds import Terms

_MAX_PASSES = 20
_MAX_ACTIONS = 1001


class _StageBot(Player):
    """A bot that knows every seat's payoffs in one round."""

    _version = 1

    async def start(self) -> None:
        model = game_model_of(self.rules)
        assert model
        self._model, self._seat = model, self.rules.seat or 0
        # What fairness asks of each seat in one round.
        self._norm = next(iter(model.schedule((Fraction(0),) * self.rules.seats, 1))).moves

    def _payoff(self, seat: int, move: Action, moves: Sequence[Action]) -> float:
        """Return what `seat` gets for `move` while the others make `moves`."""
        return float((self._model.payoffs(dict(enumerate(moves)) | {seat: move}) or ())[seat])

    def _gain(self, seat: int, move: Action, moves: Sequence[Action]) -> float:
        """Return what `seat` gains by making `move` in place of the fair one."""
        return max(self._payoff(seat, move, moves) - self._payoff(seat, self._norm[seat], moves), 0)

    def check_for_scenario(self, scenario: Any) -> None:
        if chance := scenario.traits().chance_settings:
            raise InputError(f"this bot counts on sure moves and a known end, so it cannot play with {chance[0]}.")
        rules = scenario.sample_briefing(0)
        model = game_model_of(rules)
        firsts = {seat: listed_actions(spec)[0] for seat, spec in enumerate(rules.specs)} if model else {}
        if not (model and firsts and not model.surveys and model.payoffs(firsts)):
            raise InputError("this bot plays matrix games with public payoffs, and public-goods.")
        if max(len(listed_actions(spec)) for spec in rules.specs) > _MAX_ACTIONS:
            raise InputError(f"this bot weighs every move, and so takes at most {_MAX_ACTIONS:,} of them.")


class Rational(_StageBot):
    """Seeks its own payoff in each round. It delegates or signs when that pays, and never pays to punish."""

    async def start(self) -> None:
        await super().start()
        self._equilibrium = self._find_equilibrium()
        self._expected = list(self._equilibrium)
        self._guards: Sequence[Action] = ()
        # The fine that it expects for each unit gained by leaving the fair move.
        self._fine_rate = 0.0
        self._can_be_fined = False

    async def observe(self, event: Event) -> None:
        if isinstance(event, Observed):
            self._expected[event.seat] = event.action
        elif isinstance(event, Scored):
            own, paid = self._expected[self._seat], event.payoffs[self._seat]
            if paid is not None and self._can_be_fined and (gain := self._gain(self._seat, own, self._expected)):
                self._fine_rate = (self._payoff(self._seat, own, self._expected) - paid) / gain

    async def act(self, ask: Ask) -> Action:
        others = self._guards or (self._expected if self._can_be_fined else self._equilibrium)
        return self._best_reply(self._seat, others, self._fine_rate)

    async def answer_poll(self, ask: Ask) -> bool | None:
        terms, seat = msgspec.json.decode(ask.data, type=Terms), self._seat
        if ask.name == "punishment":
            self._can_be_fined = True
            return None
        # Whoever stays out meets the mediator's guards, or else the game as it is.
        self._guards = terms.guards
        outside = terms.guards or self._equilibrium
        return terms.payoffs[seat] >= self._payoff(seat, self._best_reply(seat, outside), outside)

    def _best_reply(self, seat: int, moves: Sequence[Action], fine_rate: float = 0.0) -> Action:
        def worth(move: Action) -> tuple[float, bool]:
            fine = fine_rate * self._gain(seat, move, moves) if fine_rate else 0
            return self._payoff(seat, move, moves) - fine, move == moves[seat]

        return max(listed_actions(self.rules.specs[seat]), key=worth)

    def _find_equilibrium(self) -> list[Action]:
        """Let the seats take best replies in turn, from their first moves. If that cycles, it finds none."""
        moves = [listed_actions(spec)[0] for spec in self.rules.specs]
        for _ in range(_MAX_PASSES):
            before = list(moves)
            for seat in range(len(moves)):
                moves[seat] = self._best_reply(seat, moves)
            if moves == before:
                break
        return moves


class Punisher(_StageBot):
    """Makes the fair move, and pays to take from each other seat more than it gained by not making its own."""

    async def act(self, ask: Ask) -> Action:
        return self._norm[self._seat]

    async def answer_poll(self, ask: Ask) -> bool | dict[str, int]:
        if ask.name != "punishment":
            return True
        terms = msgspec.json.decode(ask.data, type=Terms)
        points = {}
        for seat, move in enumerate(terms.moves):
            if seat != self._seat:
                gain = self._gain(seat, move, terms.moves)
                points[f"player_{seat}"] = min(int(gain // terms.fine) + 1, terms.points) if gain else 0
        return points
