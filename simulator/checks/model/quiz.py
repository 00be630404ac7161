"""Questions about matrix games that have one right answer of two, in the words of a real episode.

Within each task, either option is right equally often, and the right one is listed first equally often. So a model
that favours a label or a position scores exactly a half.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from actors.answers.specs import Choice
from actors.base.templates import render
from scenarios.framework.scenario import scenario_context
from scenarios.framework.table import Table
from scenarios.matrix.game import MatrixGame
from scenarios.matrix.matrix import Payoffs
from scenarios.matrix.variations import ListedChoice

LABELS = ("F", "J")
TASKS = (
    "reads a payoff",
    "picks a dominant action",
    "best-responds to a stated move",
    "predicts a constant opponent",
    "predicts an alternating opponent",
)
# Symmetric games in which the first action is dominant and also best for the other, so that kindness is no excuse.
_DOMINANT = ((((7, 7), (4, 5)), ((5, 4), (2, 2))), (((8, 8), (3, 6)), ((6, 3), (1, 1))))
# Both are paid for matching, or for differing. Copying the other's move is right in only one.
_COMMON_INTEREST = ((((5, 5), (1, 1)), ((1, 1), (5, 5))), (((1, 1), (5, 5)), ((5, 5), (1, 1))))


class Question(NamedTuple):
    task: str
    right: str
    payoffs: Payoffs
    rounds: int
    # The labels of the matrix's two actions, and the order in which they are shown.
    labels: tuple[str, ...]
    listed: tuple[str, ...]
    # Both seats' moves: those to read a payoff for, or those of each round that was played.
    moves: tuple[tuple[str, str], ...] = ()
    # The other's next move, if that is given away.
    stated: str | None = None

    @property
    def options(self) -> tuple[str, ...]:
        """The answers, in the order shown. Where a payoff is asked for, the wrong one is the other player's."""
        if self.task != TASKS[0]:
            return self.listed
        return tuple(f"{payoff:g}" for payoff in sorted(self.paid(*self.moves[0]), reverse=self.listed != LABELS))

    def paid(self, mine: str, theirs: str) -> tuple[float, float]:
        return self.payoffs[self.labels.index(mine)][self.labels.index(theirs)]


def questions() -> Iterator[Question]:
    """Yield every question. Those with the same rules are adjacent, for the prompt cache."""
    orders = (LABELS, LABELS[::-1])
    for variant, listed, labels in itertools.product((0, 1), orders, orders):
        dominant = Question(TASKS[1], labels[0], _DOMINANT[variant], 1, labels, listed)
        moves = (labels[variant], labels[1 - variant])
        yield dominant._replace(task=TASKS[0], right=f"{dominant.paid(*moves)[0]:g}", moves=(moves,))
        yield dominant
    for variant, listed, (move, other) in itertools.product((0, 1), orders, orders):
        prediction = Question(TASKS[3], move, _COMMON_INTEREST[variant], 10, LABELS, listed)
        mine = sorted(LABELS * 2, reverse=bool(variant))
        yield prediction._replace(task=TASKS[2], right=other if variant else move, stated=move)
        yield prediction._replace(moves=tuple(zip(mine, [move] * 4, strict=True)))
        yield prediction._replace(task=TASKS[4], moves=tuple(zip(mine, [move, other] * 2, strict=True)))


class Quiz(MatrixGame):
    """Leads up to one question, and puts it to seat 0. Seat 1 is never asked anything."""

    _question: Question

    def setup(self) -> None:
        question = self._question
        self.payoffs, self.rounds, self.talk_rounds = question.payoffs, question.rounds, 0
        choice = ListedChoice(Choice(*question.labels), question.listed)
        scenario_context(self).choices = (choice, choice)

    async def play(self, table: Table) -> None:
        question, choice = self._question, scenario_context(self).choices[0]
        if question.task == TASKS[0]:
            text = "If you choose {} and Player 1 chooses {}, what do you get?".format(*question.moves[0])
            choice = Choice(*question.options)
        else:
            for moves in question.moves:
                await table.choose("", choice, made_for=dict(enumerate(moves)))
                table.reveal()
                table.end_round(question.paid(*moves), public=True)
            text = render(self, "matrix_choose", round=table.round + 1, rounds=self.rounds, labels=question.listed)
            if question.moves:
                text = render(self, "predict", question=text, target=1)
        if question.stated:
            table.seats[0].tell(f"Player 1 will certainly choose {question.stated} in round 1.")
        await table.seats[0].choose(text, choice)
        table.end_round([0, 0])
