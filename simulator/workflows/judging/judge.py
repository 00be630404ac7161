"""Has a model code the transcripts of a run folder.

The judges have a run folder of their own. A retry is a further episode there, which asks only what the one before left
unread. Its seed follows from that one's, so nothing that was read is paid for again, and it resumes like any run.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from actors.base.errors import InputError
from simulator.analysis.reading.episode import Episode, RowsByEpisode
from simulator.analysis.reading.run_data import open_folders
from simulator.results import Results, load
from simulator.runtime.options import Options, options_from
from simulator.store import parts
from simulator.store.code_table import CODES, store_codes
from simulator.store.folder import is_run_folder, open_folder
from simulator.store.manifest import Manifest
from simulator.store.schemas import Row
from simulator.study.arm import Arm, episode_id, model_names
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import Plan, plan
from simulator.study.study import Study
from simulator.ui.paths import expand_user
from simulator.workflows.judging import transcripts
from simulator.workflows.judging.codebook import DEFAULT_CODEBOOK, read_codebook
from simulator.workflows.judging.coding import UNREADABLE, Assignments, Coding, Judge
from simulator.workflows.judging.sheets import read_sheet
from simulator.workflows.running import RunOutcome, RunStopped, execute

JUDGES_FOLDER = "judges"


def judge(
    folder: str | PathLike[str],
    codebook: str | PathLike[str] | None = None,
    *,
    model: str | Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
    codes: str | PathLike[str] | None = None,
    **options: Any,
) -> Results:
    """Have models code a folder's transcripts. Nothing that a model has coded is paid for again.

    Args:
        folder: A run folder.
        codebook: A TOML file of codes. The default has promise, threat, lie and proposal.
        model: The judge, as PROVIDER/NAME, or a list of several.
        set: Settings of the judge or its model, such as `model.temperature`.
        codes: A CSV file of a person's codes, to compare the judges with.
        **options: The options of running, as in `Options`. A `budget` covers all the judging of this folder,
            and `retry_failed` asks again for the codes that could not be read.

    Returns:
        The folder's results, whose `codes`, measures and `agreement` now include these.

    Raises:
        InputError: The codebook, the CSV file or a setting is invalid, or there is nothing to code.
        RunStopped: Some transcripts are left uncoded.

    Example:
        `judge("runs/first", model="openai/NAME").means("promises kept")`
    """
    models, judging = [model] if isinstance(model, str) else list(model), Judging(folder, codebook)
    if not (models or codes):
        raise InputError("name the judge's model, or a file of a person's codes.")
    study, chosen = Study(set=set or {}, sweep={"model": models}), options_from(options)
    planned = judging.plan(study, chosen.retry_failed) if models else None
    if codes:
        judging.add_sheet(expand_user(codes))
    if planned and (outcome := judging.run(planned, chosen)).stopped:
        if outcome.by_ctrl_c:
            raise KeyboardInterrupt
        raise RunStopped(outcome.stopped, load(folder))
    return load(folder)


class Judging:
    """The finished episodes of one folder, and a codebook to apply to them."""

    def __init__(self, folder: str | PathLike[str], codebook: str | PathLike[str] | None) -> None:
        self.codebook = read_codebook(expand_user(codebook) if codebook else DEFAULT_CODEBOOK)
        self._definitions = {name: code.definition for name, code in self.codebook.items()}
        self.folder = expand_user(folder).absolute()
        self.judges_folder = self.folder / JUDGES_FOLDER
        self._data = open_folders([self.folder])
        # By episode, for those that have something to code.
        self.transcripts: dict[str, bytes] = {}
        self._seeds: dict[str, int] = {}
        for episode in self._finished():
            transcript = transcripts.blind_transcript(episode)
            if transcript.questions(self.codebook):
                self.transcripts[episode.episode] = transcripts.packed(transcript)
                self._seeds[episode.episode] = transcripts.seed_for(episode, transcript)
        if not self.transcripts:
            raise InputError(f"no finished episode in {folder} has a message from one player to another.")

    def _finished(self) -> Iterator[Episode]:
        return (episode for episode in self._data if episode.status == "ok")

    def plan(self, study: Study, retry_failed: bool) -> Plan:
        """Return the plan in which each model of `study` judges every transcript, and perhaps retries unread codes."""
        planned = plan(replace(study, scenario=Coding, players=Judge, set={**study.set, "codes": self.codebook}))
        stored, assignments, arms = _StoredTries(self.judges_folder), Assignments(), []
        seeds: dict[int, set[int]] = defaultdict(set)
        for index, arm in enumerate(planned.arms):
            for episode, first in self._seeds.items():
                for seed, unread, answers in stored.tries(arm.condition, first):
                    if retry_failed or unread is None or answers is not None:
                        seeds[index].add(seed)
                        assignments[seed] = (self.transcripts[episode], unread)
            game = arm.scenario_config
            factory = replace(game.factory, settings={**game.factory.settings, "_assignments": assignments})
            arms.append(replace(arm, scenario_config=replace(game, factory=factory)))
        return replace(planned, arms=arms, seeds=sorted(assignments), seeds_by_arm=seeds)

    def run(self, planned: Plan, options: Options) -> RunOutcome:
        """Judge what has not been judged, and store the codes so far, even if the run stops early."""
        outcome = execute(planned, self.judges_folder, options)
        stored, promises = _StoredTries(self.judges_folder), transcripts.Promises(self._finished())
        for arm in planned.arms:
            name, coded, uncoded = self._name(arm), list[pa.Table](), list[pa.Table]()
            for episode in (episode for episode in self._finished() if episode.episode in self._seeds):
                answers: dict[str, str] = {}
                for each in stored.tries(arm.condition, self._seeds[episode.episode]):
                    answers |= each.answers or {}
                (coded if answers else uncoded).append(
                    self._table(self._rows(episode, answers, promises), name, "model")
                )
            self._store(coded, uncoded)
        return outcome

    def _name(self, arm: Arm) -> str:
        """Name a judge by its model, and by its settings if they are not those that the model first judged with.

        Another version of mindmeet has other defaults, so only this one's judges count.
        """
        model = model_names(arm.settings)["seat0"]
        stored = (a for a in Manifest.read(self.judges_folder).arms.values() if a.versions == arm.versions)
        first = next((each.settings for each in stored if model_names(each.settings)["seat0"] == model), arm.settings)
        differing = [key for key, value in arm.settings.items() if "." in key and first.get(key) != value]
        return ", ".join([model, *(f"{key.rpartition('.')[2]}={arm.settings[key]}" for key in differing)])

    def add_sheet(self, path: Path) -> None:
        self._store([self._table(read_sheet(path, self.transcripts, self.codebook), path.stem, "person")], [])

    def _table(self, rows: Iterable[Row], judge: str, labelled_by: str) -> pa.Table:
        whose = {"judge": judge, "labelled_by": labelled_by}
        whole = [row | whose | {"definition": self._definitions[row["code"]]} for row in rows]
        return pa.Table.from_pylist(whole, CODES)

    def _store(self, coded: list[pa.Table], uncoded: list[pa.Table]) -> None:
        if coded:
            with open_folder(self.judges_folder):  # For its lock, as the judged folder may still be running.
                rows, missing = (pa.concat_tables([CODES.empty_table(), *tables]) for tables in (coded, uncoded))
                store_codes(self.folder, self._definitions, rows, missing)

    def _rows(self, episode: Episode, by_question: Mapping[str, str], promises: transcripts.Promises) -> Iterator[Row]:
        transcript = transcripts.unpacked(self.transcripts[episode.episode])
        for question, line in transcript.questions(self.codebook).items():
            answers = json.loads(by_question.get(question, UNREADABLE))
            for code in transcripts.codes_for(self.codebook, line):
                row = transcripts.code_row(episode.episode, line, code, answers[code] == "yes" if answers else None)
                if line and row["value"] and self.codebook[code].names_move:
                    row |= promises.join(answers["promised_move"], answers.get("promised_decision"), line, episode)
                yield row


class _Try(NamedTuple):
    seed: int
    # The questions that it asks, or None for all.
    unread: frozenset[str] | None
    # By question. None if the try has not been finished.
    answers: dict[str, str] | None


class _StoredTries:
    def __init__(self, folder: Path) -> None:
        self._finished: set[str] = set()
        if is_run_folder(folder):
            finished = parts.read(folder, "episodes", ["episode"], pc.field("status") == "ok")
            self._finished = set(finished["episode"].to_pylist())
        columns = ["episode", "name", "action"]
        self._rows = RowsByEpisode(lambda name: parts.read(folder, name, columns).sort_by("episode"))

    def tries(self, condition: str, seed: int) -> Iterator[_Try]:
        """Yield one judge's tries at a transcript, until one leaves nothing unread or is not finished."""
        unread = None
        while (episode := episode_id(condition, seed)) in self._finished:
            answers = {move.name: move.action for move in self._rows.rows("moves", episode)}
            yield _Try(seed, unread, answers)
            if not (unread := frozenset(name for name, answer in answers.items() if answer == UNREADABLE)):
                return
            seed = int(digest((seed, sorted(unread)))[:13], 16)
        yield _Try(seed, unread, None)
