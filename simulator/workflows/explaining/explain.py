"""Explains a run folder's play by strategies, and stores that in the folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from actors.minds.rule_language.rule import Rule
from actors.minds.strategies.fitting import fit, predict_held_out
from actors.minds.strategies.library import Strategy, library, strategy_named
from actors.minds.strategies.population import FittedPopulation
from actors.minds.strategies.recording import UNKNOWN, Prescriptions, prescribe
from actors.minds.strategies.storage import encode_populations
from simulator.analysis.frame import Floats, Frame
from simulator.analysis.reading.run_data import RunData, open_folders
from simulator.analysis.strategies.explanation import Explained
from simulator.analysis.strategies.predictions import from_last_round, prediction_table, score
from simulator.analysis.strategies.recordings import RecordedPlay, recorded_play
from simulator.analysis.strategies.stored import Explanation, episodes_digest, store_explanation
from simulator.analysis.subject_seats import has_model
from simulator.results import Results
from simulator.runtime.options import Options, options_from
from simulator.study.loading.fits import fit_path
from simulator.study.study import Study
from simulator.workflows.explaining.proposing import MOST_FOLDS, Inquiry, Proposer
from simulator.workflows.running import RunStopped

PROPOSALS_FOLDER = "proposals"
# A comma within brackets is part of a rule.
_BETWEEN_NAMES = re.compile(r",(?![^()]*(?:\([^()]*\)[^()]*)*\))")


@type_checked
def explain(
    folder: str | PathLike[str],
    *,
    by: str | None = None,
    strategies: str | Sequence[str] = (),
    model: Any = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Find each subject's likely strategies and each group's shares, and predict every move of held-out subjects.

    Args:
        folder: A run folder of a repeated game of two seats, imported or played here.
        by: A column of the log or, for a run, `player`, `agent`, `opponent`, `seat`, `arm`, an axis or a setting.
            By default a log is one group, and so is each seat of each arm of a run.
        strategies: Names or rules. Only their shares are then estimated, by maximum likelihood with one error rate
            for each group. By default the whole library is weighed, with a prior for few and simple strategies.
        model: A model, as PROVIDER/NAME, that proposes more rules for the subjects that are badly predicted.
        set: Settings of that model, such as `model.temperature`.
        **options: The options of running the model, as in `Options`.

    Returns:
        The folder's results, which now have `strategies`, `shares` and `predictions`. The player `clone/FOLDER`
        can then be seated.

    Raises:
        InputError: The folder holds no such game, or a column, a strategy or a setting is unknown.
        RunStopped: The model has not been asked everything. Calling this again resumes it.

    Example:
        `explain("runs/people", by="condition").shares.to_pylist()`
    """
    proposer = Study(model=model, set=set or {}) if model or set else None
    return Results(Explaining(folder, by, strategies, proposer, options_from(options)).run())


class _Candidates:
    """The strategies that one recording is explained by, and with a model, the inquiries that add to them."""

    def __init__(self, play: RecordedPlay, names: Sequence[str], has_model: bool) -> None:
        self.play, (recording, folds) = play, (play.recording, play.folds)
        named = {each.rule: each for each in (strategy_named(name, recording.games) for name in names)}
        self.known = list(named.values()) or library(recording.games)
        asked = np.unique(folds[recording.action != UNKNOWN])[:MOST_FOLDS].tolist() if has_model else []
        self.inquiries = {fold: Inquiry(recording.select(folds == fold), self.known) for fold in asked}

    def proposed(self) -> dict[Rule, Strategy]:
        return {each.rule: each for inquiry in self.inquiries.values() for each in inquiry.found}

    def predict(self, strategies: Sequence[Strategy], prescriptions: Prescriptions) -> Floats:
        """Predict each fold without the rules that were proposed only from its own moves."""
        allowed, folds = {}, self.play.folds
        for fold in np.unique(folds).tolist():
            elsewhere = [each for own, inquiry in self.inquiries.items() if own != fold for each in inquiry.found]
            rules = {each.rule for each in (*self.known, *elsewhere)}
            allowed[fold] = np.array([each.rule in rules for each in strategies])
        return predict_held_out(self.play.recording, prescriptions, strategies, folds, allowed).astype(float)

    def fit_clones(self, strategies: Sequence[Strategy], prescribed: Prescriptions, frame: Frame) -> FittedPopulation:
        """Fit the seats that had a model, and not the bots that they played. Where none had one, fit all."""
        recording, rows = self.play.recording, has_model(frame, self.play.seats)[self.play.seat_of]
        rows |= (recording.action[rows] == UNKNOWN).all()
        return fit(recording.select(rows), prescribed._replace(codes=prescribed.codes[rows]), strategies)


class Explaining:
    """Making one reads the folder and checks the input. It calls no model, and writes nothing."""

    def __init__(
        self,
        folder: str | PathLike[str],
        by: str | None,
        strategies: str | Sequence[str],
        proposer: Study | None,
        options: Options,
    ) -> None:
        if proposer and not (proposer.model or "model" in proposer.sweep):
            raise InputError("settings and an address are for a model that proposes rules. Name one, or drop them.")
        typed = [strategies] if isinstance(strategies, str) else strategies
        self._names = [name.strip() for text in typed for name in _BETWEEN_NAMES.split(text) if name.strip()]
        self._data, self._by = open_folders([folder]), by
        self._fit_path, self._frame = fit_path(self._data.folder), Frame(self._data)
        plays, self._notes = recorded_play(self._frame, by)
        self._candidates = [_Candidates(play, self._names, bool(proposer)) for play in plays]
        inquiries = [inquiry for each in self._candidates for inquiry in each.inquiries.values()]
        self._proposer = proposer and Proposer(proposer, self._data.folder / PROPOSALS_FOLDER, options, inquiries)

    def estimate(self) -> str:
        return self._proposer.estimate() if self._proposer else "No model would be called."

    def run(self) -> RunData:
        try:
            notes = [*self._notes, *(self._proposer.run() if self._proposer else ())]
        except RunStopped as stop:
            raise RunStopped(str(stop), Results(self._data)) from None
        plays = [each.play for each in self._candidates]
        explained, predictions, populations = zip(*self._explain_each(), strict=True)
        tables = {
            "strategies": pa.concat_tables(each.subjects() for each in explained),
            "shares": pa.concat_tables(each.shares() for each in explained),
            "predictions": pa.concat_tables(map(prediction_table, plays, predictions)),
        }
        scores = [
            score("strategies", plays, predictions),
            score("baseline: the last round alone", plays, list(map(from_last_round, plays))),
        ]
        largest = max(range(len(plays)), key=lambda each: len(plays[each].seat_of))
        explanation = Explanation(
            episodes_digest(self._data),
            self._by,
            bool(self._names),
            *_undecided(tables["strategies"]),
            scores,
            explained[largest].example(),
            notes,
        )
        store_explanation(self._data.folder, explanation, tables, self._fit_path, encode_populations(populations))
        return self._data

    def _explain_each(self) -> Iterator[tuple[Explained, Floats, FittedPopulation]]:
        for each in self._candidates:
            proposed = list(each.proposed().values())
            strategies = [*each.known, *proposed]
            prescriptions = prescribe(each.play.recording, strategies)
            authors = {strategy.name: self._proposer.model for strategy in proposed if self._proposer}
            explained = Explained(each.play, strategies, prescriptions, bool(self._names), authors)
            population = each.fit_clones(strategies, prescriptions, self._frame)
            yield explained, each.predict(strategies, prescriptions), population


def _undecided(strategies: pa.Table) -> tuple[int, int, str | None]:
    """Return the number of subjects, of those whose strategy is in doubt, and their commonest doubt in words."""
    subjects = strategies.group_by(["subject", "group", "to_tell_apart"], use_threads=False).aggregate([])
    doubts = pc.value_counts(subjects["to_tell_apart"].drop_null()).to_pylist()
    counts = {row["values"]: row["counts"] for row in doubts}
    commonest = max(counts, key=counts.__getitem__, default=None)
    words = commonest and f"What would settle it for {counts[commonest]:,} of them: {commonest}"
    return len(subjects), sum(counts.values()), words
