"""Has a model code the transcripts of a run folder."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from actors.base.errors import InputError
from actors.base.settings import Factory
from scenarios.framework.scenario import Scenario
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import open_folders
from simulator.results import Results, load
from simulator.runtime.options import Options, options_from
from simulator.store.code_table import CODES, store_codes
from simulator.store.folder import open_folder
from simulator.store.manifest import Manifest
from simulator.store.schemas import Row
from simulator.study.arm import Arm
from simulator.study.grid import Flags
from simulator.study.plan import Plan, plan
from simulator.study.study import Study
from simulator.ui.paths import expand_user
from simulator.workflows.judging import codebook as codebooks
from simulator.workflows.judging.codebook import Codebook
from simulator.workflows.judging.coding import UNREADABLE, WHOLE_EPISODE, Assignment, Coding, Judge
from simulator.workflows.judging.promises import Promises
from simulator.workflows.judging.sheets import read_sheet
from simulator.workflows.judging.stored_codings import StoredCodings
from simulator.workflows.judging.transcripts import BlindTranscript, Line, Transcripts, blind_transcript, seed_for
from simulator.workflows.running import RunOutcome, RunStopped, execute

JUDGES_FOLDER = "judges"


class Judging:
    """The finished episodes of one folder, and a codebook to apply to them."""

    def __init__(self, folder: str | PathLike[str], codebook: str | PathLike[str] | None) -> None:
        self.codebook = codebooks.read_codebook(expand_user(codebook) if codebook else codebooks.DEFAULT)
        self._definitions = {name: code.definition for name, code in self.codebook.items()}
        self.folder = expand_user(folder).absolute()
        self._data = open_folders([self.folder])
        self.transcripts, self._seeds = Transcripts(), dict[str, int]()
        for episode in self._finished():
            if _questions(self.codebook, transcript := blind_transcript(episode)):
                self.transcripts.add(episode.episode, transcript)
                self._seeds[episode.episode] = seed_for(episode, transcript)
        if not self.transcripts:
            raise InputError(f"no finished episode in {folder} has a message from one player to another.")

    def _finished(self) -> Iterator[Episode]:
        return (episode for episode in self._data if episode.status == "ok")

    def plan(self, study: Study, flags: Flags, retry_failed: bool) -> Plan:
        """Return the plan in which each model of `study` judges every transcript, and perhaps retries unread codes."""
        settings = {**study.set, "codes": self.codebook}
        planned = plan(dataclasses.replace(study, scenario=Coding, players=Judge, set=settings), flags)
        stored, assignments, arms = StoredCodings(self.folder / JUDGES_FOLDER), _Shared(), []
        seeds: dict[int, set[int]] = {index: set() for index in range(len(planned.arms))}
        for index, arm in enumerate(planned.arms):
            for name, first in self._seeds.items():
                for seed, only, answers in stored.tries(arm.condition, first):
                    if retry_failed or only is None or answers is not None:
                        seeds[index].add(seed)
                        assignments[seed] = Assignment(self.transcripts.packed[name], only)
            factory = Factory[Scenario](Coding, {**arm.scenario_config.factory.settings, "_assignments": assignments})
            config = dataclasses.replace(arm.scenario_config, factory=factory)
            arms.append(dataclasses.replace(arm, scenario_config=config))
        return dataclasses.replace(planned, arms=arms, seeds=sorted(assignments), seeds_by_arm=seeds)

    def run(self, planned: Plan, options: Options) -> RunOutcome:
        """Judge what has not been judged, and store the codes so far, even if the run stops early."""
        outcome = execute(planned, self.folder / JUDGES_FOLDER, options)
        stored, promises = StoredCodings(self.folder / JUDGES_FOLDER), Promises(self._finished())
        for arm in planned.arms:
            whose = {"judge": self._name(arm), "labelled_by": "model"}
            coded: list[pa.Table] = []
            uncoded: list[pa.Table] = []
            for episode in (episode for episode in self._finished() if episode.episode in self._seeds):
                answers = stored.answers(arm.condition, self._seeds[episode.episode])
                (coded if answers else uncoded).append(self._table(self._rows(episode, answers, promises), whose))
            self._store(coded, uncoded)
        return outcome

    def _name(self, arm: Arm) -> str:
        """Name a judge by its model, and by its settings if they are not those that the model first judged with.

        Another version of mindmeet has other defaults, so only this one's judges count.
        """
        model = arm.settings["seat0.model"]
        stored = (a for a in Manifest.read(self.folder / JUDGES_FOLDER).arms.values() if a.versions == arm.versions)
        first = next((each.settings for each in stored if each.settings["seat0.model"] == model), arm.settings)
        differing = [key for key, value in arm.settings.items() if "." in key and first.get(key) != value]
        return ", ".join([model, *(f"{key.rpartition('.')[2]}={arm.settings[key]}" for key in differing)])

    def add_sheet(self, path: Path) -> None:
        rows = read_sheet(path, self.transcripts, self.codebook)
        self._store([self._table(rows, {"judge": path.stem, "labelled_by": "person"})], [])

    def _table(self, rows: Iterable[Row], whose: Row) -> pa.Table:
        whole = [row | whose | {"definition": self._definitions[row["code"]]} for row in rows]
        return pa.Table.from_pylist(whole, CODES)

    def _store(self, coded: list[pa.Table], uncoded: list[pa.Table]) -> None:
        if coded:
            with open_folder(self.folder / JUDGES_FOLDER):  # For its lock, as the judged folder may still be running.
                rows, missing = (pa.concat_tables([CODES.empty_table(), *tables]) for tables in (coded, uncoded))
                store_codes(self.folder, self._definitions, rows, missing)

    def _rows(self, episode: Episode, by_question: Mapping[str, str], promises: Promises) -> Iterator[Row]:
        for question, line in _questions(self.codebook, self.transcripts[episode.episode]):
            answers = json.loads(by_question.get(question, UNREADABLE))
            place = {"round": line.round, "order": line.order, "seat": line.seat} if line else {}
            for code in _codes_at(self.codebook, line):
                row = {"episode": episode.episode, "code": code, "value": answers[code] == "yes" if answers else None}
                if line and row["value"] and self.codebook[code].names_move:
                    row |= promises.join(answers["promised_move"], answers.get("promised_decision"), line, episode)
                yield row | place


class _Shared(dict[int, Assignment]):
    """Each episode's settings are copied, and this is too large for that."""

    def __deepcopy__(self, memo: object) -> "_Shared":
        return self


def _questions(codebook: Codebook, transcript: BlindTranscript) -> list[tuple[str, Line | None]]:
    """Return the name of each question that a judge is asked, and its message unless it is about the whole episode."""
    messages = [(str(line.order), line) for line in transcript.lines if line.kind == "message"]
    return [(name, line) for name, line in (*messages, (WHOLE_EPISODE, None)) if _codes_at(codebook, line)]


def _codes_at(codebook: Codebook, line: Line | None) -> list[str]:
    return [name for name, code in codebook.items() if (code.level == "message") == bool(line)]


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
        **options: The keyword arguments of `run`. A `budget` covers all the judging of this folder, and
            `retry_failed` asks again for the codes that could not be read.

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
    planned = judging.plan(study, Flags(), chosen.retry_failed) if models else None
    if codes:
        judging.add_sheet(expand_user(codes))
    if planned and (outcome := judging.run(planned, chosen)).stopped:
        if outcome.by_ctrl_c:
            raise KeyboardInterrupt
        raise RunStopped(outcome.stopped, load(folder))
    return load(folder)
