"""The run folder's record of its format, its arms and the studies run into it."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import msgspec
from msgspec import Struct, field

from actors.base.errors import InputError
from simulator.store.parts import write_file
from simulator.store.schemas import FORMAT
from simulator.study.analysis_plan import AnalysisPlan
from simulator.study.arm import StoredArm
from simulator.study.plan import Plan, unused_name

FILE = "manifest.json"
_PACKAGES = ("mindmeet", "ray", "pyarrow", "msgspec", "jinja2", "openai", "anthropic", "xllamacpp")


class StoredStudy(Struct):
    started: str
    # Each condition, and its arm's name in that study. The first is the control.
    arms: dict[str, str]
    seeds: str | list[int]
    packages: dict[str, str]
    analysis: AnalysisPlan = field(default_factory=AnalysisPlan)


class ServedModel(Struct, frozen=True):
    """What has answered under a model's name."""

    spec: str
    # As the server gave them.
    model: str
    served_by: str | None
    # Whether it was sent schemas. None until it has had a question with one.
    constrained: bool | None
    # Digests of the addresses at which it has answered.
    addresses: tuple[str, ...]


class _Format(Struct):
    format: int


class Manifest(_Format):
    # By condition. A name means one treatment and one version of each item, so an `arm` never pools across an edit.
    arms: dict[str, StoredArm] = field(default_factory=dict)
    studies: list[StoredStudy] = field(default_factory=list)
    # The numbers of each table's parts, so that the loss of one is noticed.
    parts: dict[str, list[int]] = field(default_factory=dict)
    # By a digest of the seat and of the model as the study names it.
    served: dict[str, ServedModel] = field(default_factory=dict)

    @staticmethod
    def read(folder: Path) -> "Manifest":
        try:
            content = (folder / FILE).read_bytes()
            if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
                raise InputError(f"{folder} has format {found}, and this mindmeet reads up to {FORMAT}. Upgrade it.")
            return msgspec.json.decode(content, type=Manifest)
        except OSError as error:
            raise InputError(f"{folder} is not a run folder ({FILE}: {error.strerror}).") from None
        except (msgspec.MsgspecError, RecursionError) as error:
            raise InputError(f"{folder / FILE} is damaged or not mindmeet's ({error}).") from None

    def include(self, arms: Mapping[str, StoredArm]) -> None:
        """Add the arms that are new, renaming any whose name another arm has taken."""
        arms_by_name: dict[str, list[StoredArm]] = defaultdict(list)
        for stored in self.arms.values():
            arms_by_name[stored.name].append(stored)
        for condition, arm in arms.items():
            if condition not in self.arms:
                name = unused_name(arm.name, partial(_is_name_taken, arms_by_name, arm))
                self.arms[condition] = msgspec.structs.replace(arm, name=name)
                arms_by_name[name].append(arm)

    def add(self, plan: Plan) -> None:
        """Record a study and its arms, unless the same study is recorded already."""
        self.include(plan.stored_arms)
        seeds = plan.seeds
        study = StoredStudy(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            arms={arm.condition: arm.name for arm in plan.arms},
            seeds=f"{seeds[0]}..{seeds[-1]}" if isinstance(seeds, range) and seeds.step == 1 else list(seeds),
            packages={"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES},
            analysis=plan.analysis,
        )
        if not any(msgspec.structs.replace(each, started=study.started) == study for each in self.studies):
            self.studies.append(study)

    def write(self, folder: Path) -> None:
        write_file(folder, folder / FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def _is_name_taken(arms_by_name: Mapping[str, Sequence[StoredArm]], arm: StoredArm, name: str) -> bool:
    return any(other.treatment != arm.treatment or other.item == arm.item for other in arms_by_name.get(name, ()))


@cache
def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
