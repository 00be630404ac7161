"""Has a model propose rules for the subjects that no strategy predicts well.

Each fold has an *inquiry* of its own, which sees only that fold's subjects and its own earlier rules. So its rules,
and even the choice of what it is shown, owe nothing to the other folds, and may be used to predict them.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from actors.answers.text import Statement
from actors.base.errors import InputError
from actors.base.templates import number, render
from actors.minds.rule_language.parser import RuleSyntaxError, parse
from actors.minds.rule_language.terms import RuleGame, quote_name
from actors.minds.strategies.library import Strategy, strategy_from_rule
from actors.minds.strategies.recording import UNKNOWN, Recording, prescribe
from simulator.analysis.frame import Floats
from simulator.analysis.strategies.mixture import compare_moves
from simulator.runtime.options import Options
from simulator.study.arm import model_names
from simulator.study.plan import Plan, plan
from simulator.study.study import Study
from simulator.workflows.session import Rewriting, Session

_ROUNDS, MOST_FOLDS = 3, 5
_SUBJECTS_SHOWN, _MOVES_SHOWN = 3, 40
_RULE_WORDS, _CHARACTERS_ECHOED = 100, 400
# The error rate at which strategies are compared, in choosing what to show.
_ERROR = 0.05


class BadlyPredicted(Struct, frozen=True):
    """One subject's moves, as the model is shown them."""

    nearest: str
    payoffs: str
    matches: tuple[str, ...]


class RuleQuestion(Struct, frozen=True):
    # Two inquiries that are shown the same are asked apart.
    inquiry: int
    round: int
    game: RuleGame
    cases: tuple[BadlyPredicted, ...]
    # Each is a rule's text, and how it did.
    earlier: tuple[tuple[str, str], ...]

    @property
    def seed(self) -> int:
        """Its episode's seed, so that the same question is never paid for twice, and no other gets its answer."""
        return int(hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:13], 16)


class RuleProposal(Rewriting):
    """The model writes one rule."""

    _version = 1
    # By seed. No setting, since the id would then depend on the other inquiries.
    _questions: dict[int, RuleQuestion]

    def rules(self, seat: int) -> str:
        return render(self, "propose_role")

    def question(self) -> tuple[str, Statement]:
        asked = self._questions[self.seed]
        terms = {"game": asked.game, "example": (quote_name(asked.game.mine[-1]), quote_name(asked.game.theirs[0]))}
        language = render(self, "hm_rules", target=1, earlier=[], records=[], complaint="", **terms)
        text = render(self, "propose_rule", cases=asked.cases, earlier=asked.earlier, language=language, **terms)
        return text, Statement("rule", _RULE_WORDS)


class Inquiry:
    """The search for rules in some subjects' play. `found` has those that are new to it."""

    def __init__(self, recording: Recording, known: Sequence[Strategy]) -> None:
        self._recording = recording._replace(subject=np.unique(recording.subject, return_inverse=True)[1])
        self._known, self._fit = list(known), self._log_likelihood(known)
        self._earlier: list[tuple[str, str]] = []
        self._times_shown = np.zeros(len(self._fit))
        self.found: list[Strategy] = []

    def question(self, place: int, round_number: int) -> RuleQuestion:
        cases = tuple(map(self._case, self._worst()))
        return RuleQuestion(place, round_number, self._recording.games[0], cases, tuple(self._earlier))

    def answer(self, text: str | None) -> bool:
        """Score the rule that the model wrote, and return whether it is one."""
        self._times_shown[self._worst()] += 1
        if text is None:
            return False
        game, echo = self._recording.games[0], " ".join(text.split())[:_CHARACTERS_ECHOED]
        try:
            strategy = strategy_from_rule(parse(text, game), game)
        except RuleSyntaxError as error:
            self._earlier.append((echo, f"could not be read, since {error}"))
            return False
        fit = self._log_likelihood([strategy])
        better = int((fit[:, 0] > self._fit.max(axis=1) + 1e-3).sum())
        self._earlier.append((echo, f"predicts {better} of {len(fit)} subjects better than any strategy before it"))
        if better:
            self.found.append(strategy)
            self._known.append(strategy)
            self._fit = np.column_stack([self._fit, fit])
        return True

    def _log_likelihood(self, strategies: Sequence[Strategy]) -> Floats:
        recording = self._recording
        (codes, chances), rows = prescribe(recording, strategies), recording.action != UNKNOWN
        matches = compare_moves(codes[rows], chances, recording.action[rows], recording.subject[rows].astype(np.int64))
        return matches.log_likelihood(_ERROR).astype(float)

    def _worst(self) -> list[int]:
        """Return the subjects with the greatest loss. One who may follow no rule does not come back every time."""
        loss = -self._fit.max(axis=1) / (1 + self._times_shown)
        return [int(each) for each in np.argsort(-loss, kind="stable")[:_SUBJECTS_SHOWN]]

    def _case(self, subject: int) -> BadlyPredicted:
        own = self._recording.select(np.flatnonzero(self._recording.subject == subject)[:_MOVES_SHOWN])
        nearest, game = self._known[int(self._fit[subject].argmax())], own.games[own.game[0]]
        codes, chances = prescribe(own, [nearest])
        is_wrong = (own.action != UNKNOWN) & (chances[codes[:, 0], own.action] == 0)
        mine, theirs = ([*map(quote_name, names), "?"] for names in (game.mine, game.theirs))
        moves = zip(own.other_action.tolist(), own.action.tolist(), is_wrong.tolist(), strict=True)
        rounds = [f"{mine[other]} {theirs[made]}{'*' * wrong}" for other, made, wrong in moves]
        starts = np.flatnonzero(own.round == 0).tolist()
        matches = tuple(", ".join(rounds[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True))
        cells = [(i, j, paid) for i, row in enumerate(game.payoffs) for j, (_, paid) in enumerate(row)]
        payoffs = ", ".join(f"{number(paid)} for {theirs[j]} against {mine[i]}" for i, j, paid in cells[:16])
        return BadlyPredicted(nearest.sentence, payoffs, matches)


class Proposer:
    """Making one checks the model and its settings, and calls nothing. Its episodes are kept in `folder`."""

    def __init__(self, study: Study, folder: Path, options: Options, inquiries: Sequence[Inquiry]) -> None:
        self._planned = plan(replace(study, scenario=RuleProposal))
        if len(self._planned.arms) > 1:
            raise InputError("explain takes one model, with one value of each setting. Drop the commas.")
        self._folder, self._inquiries = folder, inquiries
        self._first = self._plan(0)
        self.model = model_names(self._first.arms[0].settings)["seat0"]
        self._session = Session(options, [folder], self._first.arms)

    def estimate(self) -> str:
        _, calls, cost = self._session.estimate([self._first], _ROUNDS)
        return f"{self.model} would be asked for rules in about {calls:,} calls, {cost}."

    def run(self) -> Iterator[str]:
        """Hold every inquiry, and yield sentences on how that went. Raises as `mindmeet.run` does."""
        self._session.check([self._first], _ROUNDS)
        errors, rules = [], 0
        with self._session as session:
            for round_number in range(_ROUNDS):
                planned = self._plan(round_number)
                played = session.play(planned, self._folder, progress=True)
                for inquiry, seed in zip(self._inquiries, planned.seeds, strict=True):
                    episode = played[planned.arms[0].condition, seed]
                    errors += [episode.error] if episode.error else []
                    rules += inquiry.answer(None if episode.error else episode.moves[0].action)
        asked, kept = _ROUNDS * len(self._inquiries), {s.rule for each in self._inquiries for s in each.found}
        yield (
            f"{self.model} was asked for {asked} rules, and wrote {rules} that could be read. Of the distinct ones, "
            f"{len(kept)} fitted some subject better than any known strategy, and were scored with the rest."
        )
        if errors:
            yield f"{len(errors)} of its answers failed, as in: {' '.join(errors[0].split())[:_CHARACTERS_ECHOED]}"

    def _plan(self, round_number: int) -> Plan:
        questions = [inquiry.question(place, round_number) for place, inquiry in enumerate(self._inquiries)]
        (arm,), by_seed = self._planned.arms, {question.seed: question for question in questions}
        game = arm.scenario_config
        factory = replace(game.factory, settings={**game.factory.settings, "_questions": by_seed})
        arm = replace(arm, scenario_config=replace(game, factory=factory))
        return replace(self._planned, arms=[arm], seeds=list(by_seed))
