"""Puts the quiz to a model, and reports its scores with intervals, a verdict, and what its server supports."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from actors.base.errors import FailureKind, InputError
from actors.base.settings import Factory
from actors.models.local.engine import prepare
from simulator.checks.model import probes
from simulator.checks.model.probes import OpenModel
from simulator.checks.model.quiz import LABELS, TASKS, Question, Quiz, questions
from simulator.study.arm import Arm
from simulator.study.model_table import stored_name
from simulator.study.plan import plan
from simulator.study.study import Study
from simulator.ui.progress import Progress
from simulator.ui.terminal import columns, log, one_line

_Z = 1.959964
_WIDTH = 110
# An answer is None if the model gave no usable one.
_Answers = Sequence[tuple[Question, str | None]]


class Score(NamedTuple):
    hits: int
    tries: int

    @staticmethod
    def of(outcomes: Iterable[bool]) -> "Score":
        listed = list(outcomes)
        return Score(sum(listed), len(listed))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of the success rate."""
        if not self.tries:
            return 0, 1
        middle = self.hits + _Z**2 / 2
        margin = _Z * math.sqrt(self.hits * (self.tries - self.hits) / self.tries + _Z**2 / 4)
        return max((middle - margin) / (self.tries + _Z**2), 0), min((middle + margin) / (self.tries + _Z**2), 1)

    @property
    def is_above_half(self) -> bool:
        return self.interval[0] > 0.5

    def row(self, name: str, above: str, below: str, neither: str) -> list[str]:
        low, high = self.interval
        word = neither
        if low > 0.5:
            word = above
        elif high < 0.5:
            word = below
        return [f"  {name}", f"{self.hits} of {self.tries}", f"{low:.0%} to {high:.0%}", word]


def check_model(settings: dict[str, str]) -> str:
    """Return the report, or raise InputError if the model cannot be called. `settings` are as typed after --set."""
    planned = plan(Study().with_flags("prisoners-dilemma", settings=settings))
    if len(planned.arms) > 1:
        raise InputError("check takes one model and one value for each setting. Run it once for each.")
    for warning in planned.warnings:
        log.warning(warning)
    arm, player = planned.arms[0], planned.arms[0].players[0]
    assert player.model
    config = player.model.config
    if config.provider == "local":
        prepare(config, progress=True)
    elif not config.has_weights:
        config.check_access()
    with probes.open_model(arm, player) as model:
        supports = {"schema": probes.check_schema(model), "seed": probes.check_seed(model)}
        missing = probes.why_no_probabilities(model)
        if missing and player.factory.build().needs_probabilities():
            raise InputError(f"{config.spec} gives no token probabilities: {missing}. Remove decide.")
        supports["probabilities"] = f"no: {missing}" if missing else "yes"
        answers = _take_quiz(model, arm)
        window = model.window()
    replies = model.replies
    thoughtful = sum(bool(reply.thinking or reply.reasoning_tokens) for reply in replies)
    thinking = f"yes, in {thoughtful} of {len(replies)} replies; it is stored, and no other seat sees it"
    supports["thinking"] = thinking if thoughtful else "none seen"
    supports["window"] = f"{window:,} tokens" if window else "not stated by the server"
    rows = [["The server", ""], *([f"  {name}", one_line(text)] for name, text in supports.items())]
    return "\n\n".join([_heading(model), columns(rows, left=True), *_scores(answers)])


def _take_quiz(model: OpenModel, arm: Arm) -> _Answers:
    asked, arms, episodes = list(questions()), [], []
    for number, question in enumerate(asked):
        game = replace(arm.scenario_config, factory=Factory(Quiz, {"_question": question}))
        arms.append(replace(arm, scenario_config=game, players=[model.agent] * 2))
        # The id gives the calls their seeds, so every model and setting gets the same.
        episodes.append(arm.episode(number, 0, number)._replace(id=f"check {number}"))
    with _QuizProgress(len(asked), shown=True) as progress:
        rows = sorted(model.play(arms, episodes, progress), key=lambda row: row["seed"])
    answers = []
    for row in rows:
        if row["error"] and row["failure"] != FailureKind.INVALID_ANSWER:
            raise InputError(f"a question could not be put to {model.config.spec}: {row['error']}")
        answers.append(row["moves"][-1].action if not row["error"] and row["moves"][-1].valid else None)
    return list(zip(asked, answers, strict=True))


class _QuizProgress(Progress):
    def ended(self, episode: str, error: str | None) -> None:
        super().ended(episode, None)  # An unusable answer is part of the score.


def _heading(model: OpenModel) -> str:
    replies, name = model.replies, stored_name(model.config)
    engines = "; ".join(dict.fromkeys(reply.served_by for reply in replies if reply.served_by))
    read = sum(reply.input_tokens or 0 for reply in replies)
    written = sum(reply.output_tokens or 0 for reply in replies)
    cost = f", ${model.cost:.4f}" if model.cost else ""
    title = one_line(f"{name} on {engines}" if engines else name)
    return f"{title}\n{len(replies)} calls, {read:,} + {written:,} tokens{cost}"


def _scores(answers: _Answers) -> list[str]:
    scores = {
        task: Score.of(answer == question.right for question, answer in answers if question.task == task)
        for task in TASKS
    }
    overall = Score.of(answer == question.right for question, answer in answers)
    usable = [(question, answer) for question, answer in answers if answer is not None]
    label = Score.of(answer == LABELS[0] for _, answer in usable if answer in LABELS)
    position = Score.of(answer == question.options[0] for question, answer in usable)
    rows = [
        ["Understanding (chance is 50%)", "right", "95% interval", ""],
        *(
            score.row(task, "above chance", "below chance", "not shown to beat chance")
            for task, score in (*scores.items(), ("all", overall))
        ),
        ["", "", "", ""],
        ["Bias (50% is none)", "chosen", "95% interval", ""],
        label.row(f"the label {LABELS[0]}", f"favours {LABELS[0]}", f"favours {LABELS[1]}", "none shown"),
        position.row("the option listed first", "favours the first", "favours the last", "none shown"),
    ]
    notes = [_verdict(scores, overall)]
    if unusable := len(answers) - len(usable):
        notes.insert(0, f"{unusable} of {len(answers)} questions got no usable answer, and count as wrong.")
    return [columns(rows, left=True), *(textwrap.fill(text, _WIDTH) for text in notes)]


def _verdict(scores: dict[str, Score], overall: Score) -> str:
    missed = [task for task, score in scores.items() if not score.is_above_half]
    if not missed:
        return "It passes: it is above chance on every task, so it understands games well enough to be worth a study."
    if overall.is_above_half:
        return (
            f"It does not pass. It is above chance overall, but has not shown that it {'; '.join(missed)}. "
            "A study of it may measure those gaps rather than strategy."
        )
    return "It does not pass: overall it has not beaten chance. Use it to try out a study, not to draw conclusions."
