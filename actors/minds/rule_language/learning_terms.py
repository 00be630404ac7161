"""Terms that learn: each keeps a score for every move of theirs, and reads the move with the highest.

They differ in what a round adds to the scores, as the special cases of Camerer and Ho's model do (1999).
"""

from collections.abc import Sequence
from typing import Any

from actors.minds.rule_language.game_terms import their_gains
from actors.minds.rule_language.terms import MoveTerm, RoundMoves, RuleGame, Term, read_all, states_after

LEARNERS = {
    # Only the move that was made earns its payoff, counted from the game's average (Erev and Roth 1998).
    "reinforced": "has paid them most",
    # Every move earns what it would have paid, which is to answer the other's frequencies (Brown 1951).
    "fictitious": "would have paid them most",
    # The move that was made earns 1.
    "habit": "they have played most",
}
_TIE = 1e-9
# A lead is clear at this share of the most that it could be.
_CLEAR_LEAD = 0.3
_NOTHING = RoundMoves()


class LearnedMove(MoveTerm, frozen=True):
    """Their move with the highest score. It is unknown while there is a tie.

    Scores are kept apart for each combination of the `contexts`' values. With a `reference`, what is scored is
    the step from that move. Each time that scores are added to, they first lose 1 / `memory` of their weight.
    """

    kind: str
    memory: int | None
    reference: Term | None
    contexts: tuple[Term, ...]
    # What each move of theirs earns, by my move and the one that they made.
    earnings: tuple[tuple[tuple[float, ...], ...], ...]
    # How far the highest score must lead.
    lead: float

    @staticmethod
    def for_game(
        game: RuleGame,
        kind: str,
        memory: int | None,
        reference: Term | None,
        contexts: tuple[Term, ...],
        is_clear: bool,
    ) -> "LearnedMove":
        moves = range(len(game.theirs))
        gains = [[1.0] * len(moves)] * len(game.mine) if kind == "habit" else their_gains(game)
        earnings = [
            tuple(tuple(row[move] * (move == made or kind == "fictitious") for move in moves) for made in moves)
            for row in gains
        ]
        earned = [gain for row in earnings for gains in row for gain in gains]
        lead = _CLEAR_LEAD * (memory or 0) * (max(earned) - min(earned)) * is_clear
        return LearnedMove("theirs", kind, memory, reference, contexts, tuple(earnings), lead)

    @property
    def start(self) -> Any:
        reference_state = self.reference.start if self.reference else ()
        return self._state({}, reference_state, tuple(term.start for term in self.contexts))

    def after(self, state: Any, played: RoundMoves) -> Any:
        scores, base, context, reference_state, context_states = state
        if base is not None and played.mine is not None and played.theirs is not None:
            earned, kept = self.earnings[played.mine][played.theirs], 1 - 1 / self.memory if self.memory else 1
            by_step: Sequence[float] = earned[base:] + earned[:base]
            if context in scores:
                by_step = [kept * score + by_step[step] for step, score in enumerate(scores[context])]
            scores = scores | {context: by_step}
        if self.reference:
            reference_state = self.reference.after(reference_state, played)
        if self.contexts:
            context_states = states_after(self.contexts, context_states, played)
        return self._state(scores, reference_state, context_states)

    def _state(self, scores: dict[Any, Sequence[float]], reference_state: Any, context_states: tuple[Any, ...]) -> Any:
        """Return the state, with the coming round's reference move and context worked out."""
        base = self.reference.read(reference_state, _NOTHING) if self.reference else 0
        context = context_states and tuple(read_all(self.contexts, context_states, _NOTHING))
        return scores, base, context, reference_state, context_states

    def read(self, state: Any, now: RoundMoves) -> int | None:
        scores, base, context, _, _ = state
        if base is None or len(by_step := scores.get(context, ())) < 2:
            return None
        *_, second, best = sorted(by_step)
        return int(base + by_step.index(best)) % len(by_step) if best - second > self.lead + _TIE else None

    def source(self, game: RuleGame) -> str:
        arguments = [str(self.memory or "all")]
        arguments += [f"from {self.reference.source(game)}"] if self.reference else []
        arguments += [f"after {term.source(game)}" for term in self.contexts]
        arguments += ["clear"] if self.lead else []
        return f"{self.kind}({', '.join(arguments)})"

    def words(self, game: RuleGame) -> str:
        what = f"the response to {self.reference.words(game)}" if self.reference else "the move"
        times = "times" if self.contexts else "rounds"
        span = f"over about the last {self.memory} {times}" if self.memory else "so far"
        if self.memory == 1:
            span = "the last time"
        given = " and ".join(term.words(game) for term in self.contexts)
        return f"{what} that {LEARNERS[self.kind]}{' by far' if self.lead else ''} {span}" + (
            f", given {given}" if given else ""
        )
