"""The flags that several commands take. The options of running come from `Options`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

import simulator
from actors.base.errors import InputError
from simulator.runtime.options import Options
from simulator.ui.flags import flag


def argument(name: str, help: str) -> Parameter:
    """Describe a positional argument."""
    return Parameter.combine(flag(name, help), Parameter(name=name))


def switch(help: str) -> Parameter:
    """Describe a flag that takes no value."""
    return Parameter(help=help, negative=())


Target = Annotated[str, argument("SCENARIO", "A built-in name, FILE.py:Class, or STUDY.toml, which flags override.")]
Folder = Annotated[str, argument("DIR", "A run folder.")]
By = Annotated[Sequence[str], flag("COLUMN", "A column of an imported log to compare by.")]
Unit = Annotated[str | None, flag("COLUMN", "The independent unit of imported play, such as subject or session.")]
BaseUrl = Annotated[str | None, flag("URL", "The address of a compatible server.")]
DryRun = Annotated[bool, switch("Count the episodes, and estimate calls and cost. Call nothing.")]
RunOptions = Annotated[Options, Parameter(name="*", group=Group("Options of running", sort_key=1))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    player: Annotated[Sequence[str], flag("SPEC")] = ()
    """Once for each seat, or once for all: a built-in name, clone/DIR or FILE.py:name. By default llm."""
    model: Annotated[str | None, flag("SPEC", once=True)] = None
    """local/REPO_OR_PATH, vllm/REPO_OR_DIR, openai/NAME, anthropic/NAME, FILE.py:Class, or a name from [models].
    By default a small local model."""
    base_url: BaseUrl = None
    seeds: Annotated[str | None, flag("N|A..B")] = None
    """Seeds 0 to N-1, or an inclusive range. By default 1."""
    set: Annotated[Sequence[str], flag("KEY=VALUE")] = ()
    """A setting, such as rounds=5, seat0.persona=TEXT or model.temperature=0.5."""

    def study(self, target: str, moderator: str | None = None) -> "simulator.Study":
        """Return the study that a file or a scenario's name gives, as these flags change it."""
        study = simulator.Study.from_file(target) if is_study_file(target) else simulator.Study()
        if self.seeds is not None:
            study = dataclasses.replace(study, seeds=self.seeds)
        scenario = None if is_study_file(target) else target
        return study.with_flags(scenario, self.player, moderator, typed_settings(self.set, self.model, self.base_url))


NO_FLAGS = StudyFlags()
NO_OPTIONS = Options()


def is_study_file(target: str) -> bool:
    return target.lower().endswith(".toml")


def typed_settings(assignments: Sequence[str], model: str | None = None, base_url: str | None = None) -> dict[str, str]:
    """Merge the settings that have flags of their own with those given with --set."""
    settings = {key: text for key, text in (("model", model), ("model.base_url", base_url)) if text is not None}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in rounds=5, not {assignment!r}.")
        if key.strip() in settings:
            raise InputError(f"{key.strip()} is set twice. To compare values, join them with commas.")
        settings[key.strip()] = text
    return settings


def measure_and_size(flag_name: str, typed: str) -> tuple[str, float]:
    """Read [MEASURE=]SIZE. The measure is "" if none is named."""
    measure, _, size = typed.rpartition("=")
    try:
        return measure.strip(), float(size)
    except ValueError:
        raise InputError(f"{flag_name} takes a number, as in 0.1 or cooperation=0.2, not {typed!r}.") from None
