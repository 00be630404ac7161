"""Writes a replication bundle: the study, the user's files, the versions, and the tables with their replies."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from actors.base.errors import InputError, is_user_file
from actors.base.keys import find_key_in_setting, hide_keys
from simulator.analysis.reading.hidden_keys import setting_without_keys, settings_without_keys, without_keys
from simulator.analysis.reading.run_data import RunData, open_folders
from simulator.store.manifest import Manifest
from simulator.store.parts import PartWriter
from simulator.store.schemas import FORMAT, TABLES
from simulator.study.arm import StoredArm
from simulator.study.loading.source_files import sources
from simulator.study.stored.rebuild import names_code
from simulator.study.study import Study
from simulator.ui.terminal import log
from simulator.workflows.exporting.key_check import key_in_file
from simulator.workflows.exporting.methods import methods
from simulator.workflows.exporting.unchanged import check_by_planning, check_by_reading
from simulator.workflows.judging.judging import JUDGES_FOLDER

STUDY, TABLES_FOLDER, FILES = "study.toml", "tables", "files"
# A setting or a name that is a path: alone, as FILE.py:name, or after a prefix.
_PATH = re.compile(r"(pettingzoo/)?((?:/|[A-Za-z]:\\).*?)(:\w+)?", re.S)
# The columns that play does not depend on, so that a key in them can be hidden.
_HIDDEN_IN = {"episodes": ("arm", "settings", "error"), "calls": ("thinking", "stop_details")}
_README = """\
# Replication bundle

To play every episode again from the stored replies, with no key and no model call, install the versions in
`requirements.txt` and run this. It runs the Python code in `files`, so read that first.

    mindmeet replay . --out replayed

`study.toml` runs the study anew, with a model of your own. `tables` is the original run folder.

## What is missing

{missing}

## The study's own files

{files}

## Methods

{methods}
"""


def write_bundle(data: RunData, out: Path) -> int:
    """Write the bundle into the empty folder `out`, and return the number of its episodes."""
    stored = Manifest.read(data.folder)
    judges = open_folders([data.folder / JUDGES_FOLDER]) if (data.folder / JUDGES_FOLDER).is_dir() else None
    if losses := [*data.losses, *(judges.losses if judges else ())]:
        raise InputError(f"{losses[0]} Restore that from a copy before you bundle it.")
    played = set(data.episodes["condition"].to_pylist())
    # The recipes as stored, to be searched for keys, under the names as they are shown.
    arms = {c: msgspec.structs.replace(arm, name=data.arms[c].name) for c, arm in stored.arms.items() if c in played}
    study = _study(arms, sorted(set(data.episodes["seed"].to_pylist())))
    files = _unchanged_files(stored, arms)
    root = Path(os.path.commonpath([path.parent for path in files])) if files else out

    template_folders = [arm["set"].get("templates") for arm in study["arms"]]

    def moved(path: Path) -> str:
        return Path(FILES, path.relative_to(root)).as_posix()

    for path in files:
        (out / moved(path)).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            # Hidden files are no part of an id, and may hold keys.
            ignore = _all_but_templates if str(path) in template_folders else shutil.ignore_patterns(".*")
            shutil.copytree(path, out / moved(path), ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, out / moved(path))
    hidden = [path.name for path in sorted((out / FILES).rglob("*.py")) if _hide_keys_in_code(path)]
    study |= {"margin": data.analysis.margins} if data.analysis.margins else {}
    (out / STUDY).write_bytes(msgspec.toml.encode(study | {"arms": _with_paths(study["arms"], moved)}))
    _copy_tables(data, out / TABLES_FOLDER)
    if judges:
        _copy_tables(judges, out / TABLES_FOLDER / JUDGES_FOLDER)
    packages = stored.studies[-1].packages
    pins = [
        f"{name}=={version}" for name, version in packages.items() if version != "not installed" and name != "python"
    ]
    (out / "requirements.txt").write_text("\n".join([f"# Python {packages['python']}", *pins, ""]), encoding="utf-8")
    copied = sorted(path.relative_to(out).as_posix() for path in (out / FILES).rglob("*") if path.is_file())
    listed = "\n".join(f"    {name}" for name in copied) or "There are none."
    missing = data.what_is_missing()
    readme = _README.format(missing=" ".join(missing) or "Nothing.", files=listed, methods=methods(data))
    (out / "README.md").write_text(without_keys(readme), encoding="utf-8")
    _refuse_keys(out, root)
    for name in hidden:
        log.warning(f"the bundle's copy of {name} has [key] in place of a key. See that `mindmeet replay` passes")
    for sentence in missing:
        log.warning(sentence)
    return int(data.episodes.num_rows)


def _unchanged_files(stored: Manifest, arms: Mapping[str, StoredArm]) -> set[Path]:
    """Return the user's files that the arms need. Raises InputError unless each arm would play as it did."""
    files: set[Path] = set()
    installed = {}
    for condition, arm in arms.items():
        assert arm.recipe
        own = _files_of(arm)
        files |= own
        if names_code(arm.recipe):
            started = min((study.started for study in stored.studies if condition in study.arms), default="")
            check_by_reading(arm, arm.recipe, own, started)
        else:
            installed[condition] = arm
    if installed:
        check_by_planning(Study(**_study(installed, [0])), installed)
    return files


def _files_of(arm: StoredArm) -> set[Path]:
    assert arm.recipe
    named: set[Path] = set()

    def note(path: Path) -> str:
        named.add(path)
        return str(path)

    _with_paths([arm.recipe.scenario, arm.recipe.players, arm.recipe.moderator, arm.recipe.settings], note)
    if not (code := [path for path in named if path.suffix == ".py"]):
        return named
    if arm.files is not None:
        return named | {path for path in map(Path, arm.files) if path.suffix == ".py" and is_user_file(str(path))}
    try:
        return named | set(sources(code))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"the code of the arm {arm.name!r} has changed, and cannot be read: {error}.") from None


def _hide_keys_in_code(copy: Path) -> bool:
    """Return whether there were any. Removing one from the original would be an edit, which costs a new run."""
    code = copy.read_bytes().decode(errors="surrogateescape")
    # Only the first line of a private key is recognised, so such a file is left to be refused.
    if "PRIVATE KEY" in code or (hidden := hide_keys(code)) == code:
        return False
    copy.unlink()  # It may be read-only.
    copy.write_bytes(hidden.encode(errors="surrogateescape"))
    return True


def _refuse_keys(bundle: Path, root: Path) -> None:
    for path in sorted(path for path in bundle.rglob("*") if path.is_file()):
        if found := key_in_file(path):
            name = path.relative_to(bundle)
            place = root.joinpath(*name.parts[1:]) if name.parts[0] == FILES else f"the bundle's {name.as_posix()}"
            raise InputError(
                f"{place} holds {found}, so no bundle was written. Keep keys in environment variables, out of files, "
                "settings and prompts, and run the study again."
            )


def _all_but_templates(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not name.endswith(".jinja")]


def arm_names(arms: Mapping[str, StoredArm]) -> dict[str, str]:
    """Return the name that each condition has in the bundle's study."""
    return {condition: ", ".join(filter(None, (arm.name, arm.item))) for condition, arm in arms.items()}


def _study(arms: Mapping[str, StoredArm], seeds: list[int]) -> dict[str, Any]:
    models: list[dict[str, Any]] = []
    listed = []
    for name, arm in zip(arm_names(arms).values(), arms.values(), strict=True):
        if not (recipe := arm.recipe):
            raise InputError(
                f"the arm {arm.name!r} is a fork, a replay of a bundle, or made of Python objects that are not stored. "
                "Bundle a folder whose scenario and agents were named, as built-ins or as FILE.py:name."
            )
        settings = {key: value for key, value in recipe.settings.items() if value is not None}
        for place, model in recipe.models.items():
            own = {key: value for key, value in model.items() if key != "base_url" and value is not None}
            if found := find_key_in_setting(own):
                raise InputError(
                    f"the settings of {own['spec']} hold {found}, so no bundle was written. Run the study with the "
                    "key in an environment variable, and bundle that."
                )
            models += [own] if own not in models else []
            settings[f"{place}.model"] = f"model{models.index(own)}"
        components = {"scenario": recipe.scenario, "players": recipe.players, "moderator": recipe.moderator or "none"}
        listed.append({"name": name, **components, "set": settings})
    return {"seeds": seeds, "models": {f"model{at}": model for at, model in enumerate(models)}, "arms": listed}


def _with_paths(value: Any, change: Callable[[Path], str]) -> Any:
    if isinstance(value, list | tuple):
        return [_with_paths(item, change) for item in value]
    if isinstance(value, dict):
        return {key: item if key.endswith("persona") else _with_paths(item, change) for key, item in value.items()}
    if isinstance(value, str) and (found := _PATH.fullmatch(value)) and os.path.exists(found[2]):  # noqa: PTH110
        return f"{found[1] or ''}{change(Path(found[2]))}{found[3] or ''}" if Path(found[2]).name else value
    return value


def _copy_tables(data: RunData, out: Path) -> None:
    """Copy through our reader, so that the folder may be running, killed or of an older format."""
    (out / "journal").mkdir(parents=True)
    for name, schema in TABLES.items():
        with PartWriter(out, name, "00001", even_if_empty=True) as writer:
            for batch in data.stream_calls(schema.names) if name == "calls" else data.read(name).to_batches(1000):
                writer.add(_with_keys_hidden(batch, name))
    if (data.folder / "codes").is_dir():
        shutil.copytree(data.folder / "codes", out / "codes")
    stored = Manifest.read(data.folder)
    arms = {condition: msgspec.structs.replace(arm, recipe=None, files=None) for condition, arm in stored.arms.items()}
    copy = Manifest(FORMAT, arms, stored.studies, {name: [1] for name in TABLES}, stored.served)
    settings_without_keys(copy, Manifest).write(out)


def _with_keys_hidden(batch: pa.RecordBatch, table: str) -> pa.RecordBatch:
    for name in _HIDDEN_IN.get(table, ()):
        values = batch[name].to_pylist()
        if name == "settings":
            values = [[(key, setting_without_keys(key, text)) for key, text in pairs] for pairs in values]
        elif name == "arm":
            values = [setting_without_keys(name, text) for text in values]
        else:
            values = without_keys(values)
        batch = batch.set_column(batch.schema.get_field_index(name), name, pa.array(values, batch[name].type))
    return batch
