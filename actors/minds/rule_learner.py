"""Learning another player's rule without a model, and choosing a move against it."""

import itertools
import random

from actors.core.messages import Action, HypothesisRow, Rules
from actors.minds.hypothesis_pool import ALPHA, THRESHOLD
from actors.minds.move_inference import listed_actions, own_payoffs, rule_game
from actors.minds.rule_language.rule import MAX_NOISE
from actors.minds.rule_language.rule_book import RuleBook, ScoredRule
from actors.minds.rule_language.terms import RoundMoves

# No rule is reported while the probability that the other player follows none is above this.
_MAX_NO_RULE_CHANCE = 0.1
# Patterns need this many rounds before they forecast better than the rules' prior does.
_ROUNDS_BEFORE_PATTERNS = 20
# In `hypotheses`, the id of "they play at random". Those of the patterns follow it.
_RANDOM_ID = 500_000


class RuleLearner:
    """Infers the rule that the other player follows, and plans against it, without a model.

    Args:
        rules: A two-seat game that gives this seat's own payoffs.

    Attributes:
        rounds: The number of rounds learnt from.
    """

    def __init__(self, rules: Rules) -> None:
        from actors.minds.rule_language.lookahead import Lookahead  # NumPy is slow to import, and rarely needed.
        from actors.minds.rule_language.move_selector import MoveSelector
        from actors.minds.rule_language.patterns import is_competitive

        self._seat = seat = rules.seat or 0
        self._mine, self._theirs = listed_actions(rules.specs[seat]), listed_actions(rules.specs[1 - seat])
        own, game = own_payoffs(rules), rule_game(rules, seat, self._mine, self._theirs)
        self._lookahead = Lookahead(game, tuple(tuple(own[a, b] for b in self._theirs) for a in self._mine))
        self._book = RuleBook(game, itertools.count())
        self._likeliest: ScoredRule | None = None
        self._selector = MoveSelector(game) if is_competitive(game) else None
        self._pattern_value = 0.0
        self.rounds = 0
        self._vote()

    def learn(self, mine: Action, theirs: Action) -> HypothesisRow | None:
        """Learn from one round's moves. Returns the likeliest rule's `hypotheses` row, if it predicted the round."""
        moves, rule, row = RoundMoves(self._mine.index(mine), self._theirs.index(theirs)), self._likeliest, None
        if self._follows_patterns:
            row = self._pattern_row(theirs)
        if self._selector:
            self._selector.add_round(self._mine.index(mine), self._theirs.index(theirs))
        self._lookahead.add_round(moves)
        self._book.add_round(moves)
        if rule and rule.prediction is not None and not row:
            row = rule.row(self._seat, 1 - self._seat, self.rounds, THRESHOLD)
            row = row._replace(prediction=str(self._theirs[rule.prediction]), correct=rule.prediction == moves.theirs)
        if not (rule and rule.prediction == moves.theirs and rule.passes(THRESHOLD)):
            search = self._lookahead.search
            self._likeliest = (
                self._book.add(search.best_rules(1)[0]) if search.no_rule_chance < _MAX_NO_RULE_CHANCE else None
            )
        self.rounds += 1
        self._vote()
        return row

    def _vote(self) -> None:
        if self._selector:
            self._selector.vote(self._lookahead.search.chances(RoundMoves()))

    @property
    def _follows_patterns(self) -> bool:
        """A rule that has been right for long is followed alone, since patterns could only add noise to it."""
        rule = self._likeliest
        is_proven = rule and rule.passes(THRESHOLD) and rule.wrong <= MAX_NOISE * rule.tested
        return bool(self._selector) and self.rounds >= _ROUNDS_BEFORE_PATTERNS and not is_proven

    def _pattern_row(self, theirs: Action) -> HypothesisRow:
        """Score the likeliest pattern on their move. Its value is that of whichever was likeliest in each round."""
        assert self._selector
        game, about = self._book.game, (self._seat, 1 - self._seat, self.rounds)
        number, rule, expected = self._selector.patterns.likeliest()
        is_right = self._theirs[expected] == theirs
        self._pattern_value += ALPHA * ((1 if is_right else -1) - self._pattern_value)
        if not self._selector.is_ahead:
            return HypothesisRow(*about, _RANDOM_ID, "They play at random.", None, None, 0.0, False, "any")
        value, predicted, text = self._pattern_value, str(self._theirs[expected]), rule.sentence(game)
        number += _RANDOM_ID + 1
        return HypothesisRow(*about, number, text, predicted, is_right, value, value >= THRESHOLD, rule.source(game))

    def prediction(self) -> Action:
        """Return the other player's likeliest next move, over all the rules."""
        if self._selector and self._follows_patterns:
            return self._theirs[int(self._selector.patterns.chances().argmax())]
        return self._theirs[int(self._lookahead.search.chances(RoundMoves()).argmax())]

    def best_move(self, rounds_left: int | None, rng: random.Random) -> Action:
        """Return the move that does best on average against the rules that are still likely.

        Args:
            rounds_left: The rounds to play, including this one, or None if unknown.
            rng: Breaks ties.
        """
        if self._selector and self._follows_patterns:
            return self._mine[self._selector.move(rng)]
        return self._mine[self._lookahead.best_move(rounds_left, rng)]
