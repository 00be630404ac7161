"""Hypotheses about how each seat of a group answers a moderator's advice. No model is involved."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from actors.core.messages import Action, HypothesisRow
from actors.minds.hypothesis_pool import ALPHA, THRESHOLD
from actors.planning.responses import Moves, Response
from actors.planning.simulation import Simulation

# Apart from the ids of hypotheses in words.
_FIRST_ID = 500_000
# Older rounds would change a value by less than 0.001.
_ROUNDS_SCORED = 20
# Finding a seat's best move takes one simulated round for each of its moves.
_MAX_MOVES_TO_EXPLOIT = 21
_TEXTS = {
    "repeat": "They choose {} whatever they are advised.",
    "add": "They choose their advice plus {}.",
    "multiply": "They choose their advice times {:.3g}.",
    "exploit": "They choose what pays them most in the round if the others follow.",
}


class _AdvisedRound(NamedTuple):
    game: Simulation
    advice: Moves
    moves: Mapping[int, Action]


class ResponseTheory:
    """Scores ways of answering advice on the latest rounds, by the value rule of Hypothetical Minds.

    Attributes:
        leading: By seat, the best response and its value. The response None is to follow.
    """

    def __init__(self) -> None:
        self.leading: dict[int, tuple[Response | None, float]] = {}
        self._rounds: list[_AdvisedRound] = []
        self._ids: dict[Response | None, int] = {None: _FIRST_ID}

    def add_round(
        self, number: int, game: Simulation, advice: Moves, moves: Mapping[int, Action]
    ) -> list[HypothesisRow]:
        """Learn from a round of `game` in its state before it. Returns a row for each hypothesis that had led."""
        played, rows = _AdvisedRound(game, advice, moves), []
        self._rounds = [*self._rounds[-_ROUNDS_SCORED:], played]
        for seat, move in moves.items():
            led = self.leading.get(seat, (None, 0.0))[0]
            values = self._values(seat, dict.fromkeys((None, led, *self._candidates(seat))))
            best = max(values, key=values.__getitem__)
            self.leading[seat] = best, values[best]
            text = _TEXTS[led.kind].format(led.amount) if led else "They follow their advice."
            predicted, value = _predict(seat, led, played), values[led]
            scored = (str(predicted), predicted == move, value, value >= THRESHOLD)
            own_id = self._ids.setdefault(led, _FIRST_ID + len(self._ids))
            rows.append(HypothesisRow(None, seat, number, own_id, text, *scored))
        return rows

    def _candidates(self, seat: int) -> Iterator[Response]:
        """Yield the responses that explain one of the seat's deviations, the latest and the simplest first."""
        for game, advice, moves in reversed(self._rounds):
            advised, move = advice[seat], moves.get(seat, advice[seat])
            if move != advised:
                yield Response("repeat", move)
                if not isinstance(move, str) and not isinstance(advised, str):
                    yield Response("add", move - advised)
                    if advised:
                        yield Response("multiply", move / advised)
                if len(game.specs_at(game.state)[seat].actions) <= _MAX_MOVES_TO_EXPLOIT:
                    yield Response("exploit")

    def _values(self, seat: int, responses: Collection[Response | None]) -> dict[Response | None, float]:
        """A response earns nothing where it only predicted the advice, nor following where all of them did."""
        values = dict.fromkeys(responses, 0.0)
        for played in (played for played in self._rounds if seat in played.moves):
            move = played.moves[seat]
            hits = {response: _predict(seat, response, played) == move for response in responses}
            for response, is_hit in hits.items():
                is_shared = all(hits.values()) if response is None else is_hit and hits[None]
                if not is_shared:
                    values[response] += ALPHA * ((1 if is_hit else -1) - values[response])
        return values


def _predict(seat: int, response: Response | None, played: _AdvisedRound) -> Action:
    game, advice, _ = played
    if response is None:
        return advice[seat]
    legal = game.specs_at(game.state)[seat].actions
    return response.move(seat, advice, legal, lambda moves: game.play(game.state, moves)[0])
