"""Questions about matrix games that have one right answer of two, in the words of a real episode.

Within each task, either option is right equally often, and the right one is listed first equally often. So a model
that favours a label or a position scores exactly a half.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from actors.answers.specs import Choice
from actors.base.templates import Replacements, render, templates
from actors.core.messages import Ask, Event, Observed, Rules, Scored, Told
from scenarios.framework.scenario import ScenarioContext, scenario_context, set_up
from scenarios.matrix.game import MatrixGame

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
_ROUNDS_SEEN = 4


class CheckQuestion(NamedTuple):
    """One question, with the rules and history that lead up to it, and its right answer."""

    task: str
    rules: Rules
    history: Sequence[Event]
    ask: Ask
    # In the order shown.
    options: tuple[str, ...]
    right: str


class _OrderedChoice(Choice):
    def __init__(self, labels: tuple[str, ...], listed: tuple[str, ...]) -> None:
        super().__init__(*labels)
        self._listed = listed


class _QuestionGame(MatrixGame):
    """A matrix game with given labels in a given order. A real episode draws the labels and fixes the order."""

    labels: tuple[str, ...]
    listed: tuple[str, ...]

    def setup(self) -> None:
        choice = _OrderedChoice(self.labels, self.listed)
        scenario_context(self).choices = (choice, choice)

    def question(self, number: int) -> str:
        return render(self, "matrix_choose", round=number + 1, rounds=self.rounds, labels=self.listed)


def trials(replacements: Replacements) -> Iterator[CheckQuestion]:
    """Yield every question. Those with the same rules are adjacent, for the prompt cache."""
    for variant, listed, labels in itertools.product((0, 1), (LABELS, LABELS[::-1]), (LABELS, LABELS[::-1])):
        game = _new_game(replacements, payoffs=_DOMINANT[variant], rounds=1, labels=labels, listed=listed)
        yield _payoff_trial(game, row=variant)
        yield _choice_trial(TASKS[1], game, (), 0, game.question(0), labels[0])
    for variant, listed, (move, other) in itertools.product((0, 1), (LABELS, LABELS[::-1]), (LABELS, LABELS[::-1])):
        game = _new_game(replacements, payoffs=_COMMON_INTEREST[variant], rounds=10, labels=LABELS, listed=listed)
        stated = Told(0, f"Player 1 will certainly choose {move} in round 1.")
        yield _choice_trial(TASKS[2], game, [stated], 0, game.question(0), other if variant else move)
        mine = sorted(LABELS * 2, reverse=bool(variant))
        yield _prediction_trial(TASKS[3], game, mine, [move] * _ROUNDS_SEEN, move)
        yield _prediction_trial(TASKS[4], game, mine, [move, other] * (_ROUNDS_SEEN // 2), move)


def _new_game(replacements: Replacements, **settings: object) -> _QuestionGame:
    game = _QuestionGame(talk_rounds=0, **settings)
    set_up(game, ScenarioContext(0, templates(replacements)))
    return game


def _choice_trial(
    task: str, game: _QuestionGame, history: Sequence[Event], number: int, question: str, right: str
) -> CheckQuestion:
    return CheckQuestion(
        task, game.briefing(0), history, Ask(number, question, scenario_context(game).choices[0]), game.listed, right
    )


def _payoff_trial(game: _QuestionGame, row: int) -> CheckQuestion:
    """Ask for a payoff. The wrong answer is what the other player gets."""
    paid = game.payoffs[row][1 - row]
    options = tuple(f"{payoff:g}" for payoff in sorted(paid, reverse=game.listed != LABELS))
    question = f"If you choose {game.labels[row]} and Player 1 chooses {game.labels[1 - row]}, what do you get?"
    return CheckQuestion(TASKS[0], game.briefing(0), (), Ask(0, question, Choice(*options)), options, f"{paid[0]:g}")


def _prediction_trial(
    task: str, game: _QuestionGame, mine: Sequence[str], theirs: Sequence[str], right: str
) -> CheckQuestion:
    history: list[Event] = []
    total = 0.0
    for number, moves in enumerate(zip(mine, theirs, strict=True)):
        paid = game.payoffs[game.labels.index(moves[0])][game.labels.index(moves[1])]
        total += paid[0]
        history += [Observed(number, seat, move, move) for seat, move in enumerate(moves)]
        history.append(Scored(number, paid, (total, total)))
    question = scenario_context(game).templates.render("predict", question=game.question(len(mine)), target=1)
    return _choice_trial(task, game, history, len(mine), question, right)
