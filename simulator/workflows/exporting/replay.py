"""Plays a bundle's episodes again from its stored replies. No model can be reached from here."""

import dataclasses
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from actors.base.errors import InputError
from actors.models.config import ModelConfig
from actors.models.provider import Model, PermanentError, Reply, Request
from simulator.analysis.reading.run_data import RunData, open_folders
from simulator.results import Results, load
from simulator.runtime.backend import InlineBackend
from simulator.runtime.calls.limits import Concurrency
from simulator.runtime.calls.queues import ModelQueue
from simulator.runtime.calls.run_state import RunState
from simulator.runtime.event_loop import run_coroutine
from simulator.runtime.options import Options
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.replicas.load_schedule import Phase
from simulator.runtime.topology import Topology
from simulator.runtime.workers.gateway import Gateway
from simulator.store.folder import Journals, open_folder
from simulator.store.manifest import Manifest
from simulator.store.replies import Replies, stored_key, stored_reply
from simulator.store.schemas import EPISODES, RECORDS, Row
from simulator.study.arm import Arm, EpisodeRef
from simulator.study.plan import models_of, plan_part
from simulator.study.study import Study
from simulator.ui.paths import expand_user, written_aside
from simulator.ui.progress import Progress
from simulator.workflows.exporting.bundle import STUDY, TABLES_FOLDER, arm_names
from simulator.workflows.judging.judging import JUDGES_FOLDER

# The columns of `episodes` that say what was played, and not how it went.
_GIVEN = ("arm", "condition", "scenario", "item", "players", "models", "moderator", "moderator_model", "settings")


class _NoModel:
    async def start(self) -> None:
        pass

    async def complete(self, request: Request) -> Reply:
        raise PermanentError(f"episode {request.route.episode} asks its model something that the original did not.")

    async def close(self) -> None:
        pass


class _OfflineGateway(Gateway):
    def _open(self, config: ModelConfig) -> Model:
        return _NoModel()


def replay(bundle: str | PathLike[str], out: str | PathLike[str]) -> Results:
    """Play a bundle's episodes again from its stored replies, with no key and no call, and compare the tables.

    This runs the Python files in the bundle. Episodes that had failed are copied, since a timeout does not repeat.

    Args:
        bundle: The folder or zip file that `export` wrote.
        out: A new run folder.

    Returns:
        The results, which are the same as the original's.

    Raises:
        InputError: It is no bundle, `out` is not empty, or an episode does not go as it went.

    Example:
        `replay("bundle.zip", "runs/replayed").effects("u_star")`
    """
    source, target = expand_user(bundle).absolute(), expand_user(out).absolute()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Choose a new folder.")
    with tempfile.TemporaryDirectory() as unpacked:
        if source.is_file():
            try:
                shutil.unpack_archive(source, unpacked, "zip")
            except shutil.ReadError:
                raise InputError(f"{source} is not a zip file.") from None
        with written_aside(target, make_parents=True) as draft:
            _replay(Path(unpacked) if source.is_file() else source, draft)
    return load(target)


def _replay(bundle: Path, out: Path) -> None:
    if not (bundle / STUDY).is_file():
        raise InputError(f"this is no bundle, since it has no {STUDY}. Write one with `mindmeet export`.")
    original = open_folders([bundle / TABLES_FOLDER])
    arms = _arms(bundle, original)
    with open_folder(out) as folder:
        stored = Manifest.read(original.folder)
        folder.manifest.arms, folder.manifest.studies = stored.arms, stored.studies
        folder.manifest.served = stored.served
        folder.manifest.write(out)
        for name in (name for name in ("calls", "codes", JUDGES_FOLDER) if (original.folder / name).is_dir()):
            shutil.copytree(original.folder / name, out / name, dirs_exist_ok=True)
        with folder.journals() as journals:
            stopped = _play(original, arms, journals)
    if stopped or (stopped := _difference(original, open_folders([out]))):
        raise InputError(
            f"the bundle does not replay as it went: {stopped} Install the versions in its requirements.txt."
        )


def _arms(bundle: Path, original: RunData) -> list[Arm]:
    study = Study.from_file(bundle / STUDY)
    # No weights are needed. What was asked is checked by each request's hash, and how it went by the tables.
    models = {name: {**model, "spec": _without_weights(model["spec"])} for name, model in study.models.items()}
    played = set(original.episodes["condition"].to_pylist())
    names = arm_names({condition: arm for condition, arm in original.arms.items() if condition in played})
    listed = {arm["name"]: arm for arm in study.arms}
    if missing := set(names.values()) - listed.keys():
        raise InputError(f"{STUDY} has lost the arm {min(missing)!r}.")
    planned = {arm.name: arm for arm in plan_part(dataclasses.replace(study, models=models)).arms}
    return [dataclasses.replace(planned[name], condition=condition) for condition, name in names.items()]


def _without_weights(spec: str) -> str:
    provider, _, name = spec.partition("/")
    return f"{provider}/stored/{name.encode().hex()}" if provider in ("local", "vllm") else spec


def _play(original: RunData, arms: Sequence[Arm], journals: Journals) -> str | None:
    replies: Replies = defaultdict(dict)
    numbers, count = {arm.condition: at for at, arm in enumerate(arms)}, 0
    columns: list[Row] = [{} for _ in arms]
    for episode in original:
        row = {name: getattr(episode, name) for name in EPISODES.names}
        if episode.status == "ok":
            at, count = numbers[episode.condition], count + 1
            columns[at] = {name: row[name] for name in _GIVEN} | {"item": arms[at].item}
        else:
            records = {name: [tuple(vars(each).values())[1:] for each in getattr(episode, name)] for name in RECORDS}
            journals.add_episode(row | records)

    def waiting() -> Iterator[EpisodeRef]:
        """An episode's replies are read as it starts, and are dropped as it ends."""
        for episode in (episode for episode in original if episode.status == "ok"):
            calls = (vars(call) for call in episode.calls if call.attempt == episode.attempt)
            replies[episode.episode, episode.attempt] = {stored_key(call): stored_reply(call) for call in calls}
            yield arms[at := numbers[episode.condition]].episode(episode.seed, episode.attempt, at)

    models = models_of(arms)
    queues = {number: ModelQueue(config, Concurrency(64), []) for number, config in models.items()}
    topology = Topology(arms, Phase(list(range(len(arms))), {}), queues, on_ray=False)
    builders = topology.builders | dict.fromkeys(topology.gateway_roles, partial(_OfflineGateway, models))
    same_under = dict(zip(*original.episodes.select(["episode", "same_under"]).to_pydict().values(), strict=True))
    with Progress(count, shown=False) as progress:
        state = RunState(columns, replies, None, _WithTreatmentChecks(journals, same_under), progress)
        orchestrator = Orchestrator(waiting(), count, topology, state, Options(runtime="inline"))
        run_coroutine(partial(orchestrator.run, InlineBackend(orchestrator, builders)))
    return orchestrator.stopped


@dataclasses.dataclass
class _WithTreatmentChecks:
    """Keeps each episode's `same_under`, which comes from further plays against a stand-in and not from its own."""

    journals: Journals
    same_under: dict[str, list[str] | None]

    def add_call(self, row: Row) -> None:
        self.journals.add_call(row)

    def add_episode(self, row: Row) -> None:
        self.journals.add_episode(row | {"same_under": self.same_under[row["episode"]]})

    def flush(self) -> None:
        self.journals.flush()


def _difference(original: RunData, replayed: RunData) -> str | None:
    for name in ("episodes", *RECORDS):
        first, second = (d.episodes if name == "episodes" else d.read_sorted(name) for d in (original, replayed))
        if not first.equals(second):
            rows = zip(first.to_pylist(), second.to_pylist(), strict=False)
            episode = next((a["episode"] for a, b in rows if a != b), None)
            return f"its {name} differ{f', first in episode {episode}' if episode else ''}."
    return None
