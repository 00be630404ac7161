"""The game model with which a moderator plans Deal or No Deal, from the pool and the seats' reported values."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from actors import Action
from actors.answers import Package
from actors.planning import GameModel, Option, PendingMove, Totals
from actors.planning.game_model import leximin
from scenarios.bargaining.deal.context import THINGS, Triple, all_shares, rest, worth

ACCEPT, WALK_AWAY = "accept", "walk away"


@dataclass(frozen=True, kw_only=True)
class DealModel(GameModel):
    pool: Triple
    spec: Package
    # None where the game ends in claims.
    turns: int | None

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        splits = [(share, rest(self.pool, share)) for share in all_shares(self.pool)]
        options = [
            Option(tuple(map(self.spec.offer, split)), (self._value(0, split[0]), self._value(1, split[1])))
            for split in splits
        ]
        return Counter(leximin(options, totals)[:1])

    def move(self, turn: PendingMove) -> Action:
        """Accept what is as good as the plan, and on the last turn anything that is better than nothing."""
        offered = self.spec.terms(turn.so_far[-1][1]) if self.turns and turn.so_far else None
        if offered is None:
            return super().move(turn)
        value = self._value(turn.seat, rest(self.pool, offered))
        if value >= turn.planned.payoffs[turn.seat]:
            return ACCEPT
        if len(turn.so_far) + 1 == self.turns:
            return ACCEPT if value and turn.may_concede else WALK_AWAY
        return super().move(turn)

    def label(self, seat: int, move: Action) -> str:
        return self.spec.label(str(move))

    def _value(self, seat: int, share: Triple) -> Fraction:
        """Return a share's value as a fraction of the pool's, so that no seat gains by reporting small numbers."""
        values = [self.reports.get(seat, {}).get(thing, 0) for thing in THINGS]
        values = values if any(values) else [1] * len(THINGS)
        return Fraction(worth(values, share), worth(values, self.pool))
