"""Hypotheses about how each seat of a group answers a moderator's advice. No model is involved."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from actors.core.messages import Action
from actors.core.protocol import HypothesisRow
from actors.minds.hypotheses import FIRST_SCRIPTED_ID, Hypothesis, Score
from actors.planning.game_model import Moves
from actors.planning.plan_search import Response
from actors.planning.simulation import Simulation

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

    def predict(self, seat: int, response: Response | None) -> Action:
        if response is None:
            return self.advice[seat]
        game = self.game
        legal = game.specs_at(game.state)[seat].actions
        return response.move(seat, self.advice, legal, lambda moves: game.play(game.state, moves)[0])


class ResponseTheory:
    """Scores ways of answering advice on the latest rounds."""

    def __init__(self) -> None:
        # By seat, the best response and its value. The response None is to follow.
        self.leading: dict[int, tuple[Response | None, float]] = {}
        self._rounds: list[_AdvisedRound] = []
        self._ids: dict[Response | None, int] = {None: FIRST_SCRIPTED_ID}

    def add_round(
        self, number: int, game: Simulation, advice: Moves, moves: Mapping[int, Action]
    ) -> list[HypothesisRow]:
        """Learn from a round of `game`, as it was before. Returns a row for each hypothesis that had led."""
        played, rows = _AdvisedRound(game, advice, moves), []
        self._rounds = [*self._rounds[-_ROUNDS_SCORED:], played]
        for seat, move in moves.items():
            led = self.leading.get(seat, (None, 0.0))[0]
            values = self._values(seat, dict.fromkeys((None, led, *self._candidates(seat))))
            best = max(values, key=values.__getitem__)
            self.leading[seat] = best, values[best]
            text = _TEXTS[led.kind].format(led.amount) if led else "They follow their advice."
            own_id = self._ids.setdefault(led, FIRST_SCRIPTED_ID + len(self._ids))
            hypothesis, predicted = Hypothesis(own_id, text, value=values[led]), played.predict(seat, led)
            rows.append(hypothesis.row(None, seat, number, predicted, predicted == move))
        return rows

    def _candidates(self, seat: int) -> Iterator[Response]:
        """Yield the responses that explain a deviation of the seat, the latest and the simplest first."""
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
        """A response earns nothing for predicting the advice, nor following where all of them did."""
        scores = {response: Score() for response in responses}
        for played in (played for played in self._rounds if seat in played.moves):
            move = played.moves[seat]
            hits = {response: played.predict(seat, response) == move for response in responses}
            for response, is_hit in hits.items():
                is_shared = all(hits.values()) if response is None else is_hit and hits[None]
                if not is_shared:
                    scores[response].update(is_hit)
        return {response: score.value for response, score in scores.items()}
