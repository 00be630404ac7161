"""A methods paragraph, filled from a folder's manifest and tables."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from actors.models.config import PERSON
from simulator.analysis import default_comparisons, wording
from simulator.analysis.default_factorial import default_factorial
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import RunData
from simulator.store.manifest import Manifest

_MOST_NAMED = 12
_MOST_AXES = 4


def methods(data: RunData) -> str:
    frame, manifest = data.frame, Manifest.read(data.folder)
    arms, calls = frame.arms, data.read("calls", ["spec", "model", "reask", "cost"])
    by_people = calls.filter(pc.field("spec") == PERSON).num_rows
    calls = calls.filter(pc.field("spec") != PERSON)
    played = _named(arm.scenario for arm in arms)
    version = _named(study.packages["mindmeet"] for study in manifest.studies)
    dates = _named(study.started[:10] for study in (manifest.studies[0], manifest.studies[-1]))
    seeds, failed = len(np.unique(frame.seed)), int((~frame.ok).sum())
    text = [
        f"We ran {wording.counted(len(frame), 'episode')} of {played} with mindmeet {version} (started {dates}), in "
        f"{wording.counted(len(arms), 'arm')} on {wording.counted(seeds, 'seed')}.",
        f"The players were {_named(name for arm in arms for name in arm.players)}.",
    ]
    if varied := [f"{axis} ({_named(frame.axes.values[axis])})" for axis in frame.axes.declared]:
        text.append(f"The arms differed in {wording.listed(varied)}.")
    shared = {key: value for key, value in arms[0].settings.items() if all(a.settings.get(key) == value for a in arms)}
    given = [f"{key}={value}" for key, value in shared.items() if "." not in key and len(value) <= 30]
    text += [f"All had {wording.listed(given)}."] if given else []
    if calls.num_rows:
        settings = [(key, value) for arm in arms for key, value in arm.settings.items()]
        models = _named(value for key, value in settings if key.endswith(".model"))
        heats = _named(v.replace("null", "the default") for key, v in settings if key.endswith(".model.temperature"))
        reasks = pc.sum(pc.greater(calls["reask"], 0)).as_py()
        text.append(
            f"The models were {models}, served as {_named(pc.unique(calls['model']).to_pylist())}, with the "
            f"temperature at {heats}. They answered {wording.counted(calls.num_rows, 'call')}, of which {reasks:,} "
            "asked again after an unusable reply."
        )
    elif not by_people:
        text.append("Every agent was scripted, and no language model took part.")
    if by_people:
        text.append(f"People gave {wording.counted(by_people, 'answer')}, to the prompts that a model would be shown.")
    text += [] if failed or frame.missing.retried.any() else ["0 episodes failed."]
    text += data.what_is_missing()
    if frame.ok.any():
        unit = frame.units(np.flatnonzero(frame.ok))[1]
        text.append(
            f"The main measure was {wording.title(default_comparisons.headline(frame))}. Its 95% intervals are from a "
            f"studentised bootstrap that resamples by {unit}, and are never narrower than Student's t."
        )
        if default_comparisons.treatments(frame):
            text.append("Effects are paired by seed, and p-values have Holm's correction within each table.")
            text += _verdicts(frame)
        if table := default_factorial(frame):
            contrasts = [row.value for row in table.rows if row.group["term"] == "planned"]
            text += [f"The planned contrasts were {_named(contrasts)}."] if contrasts else []
    codes = data.read("codes").filter(pc.field("labelled_by") == "model")
    if codes.num_rows:
        names, judges = (_named(pc.unique(codes[column]).to_pylist()) for column in ("code", "judge"))
        text.append(f"The codes {names} are model-labelled, by {judges}, which was not told the arm.")
    return " ".join(text)


def _verdicts(frame: Frame) -> Iterator[str]:
    """Give the main measure's verdicts, from the same tables as the terminal's."""
    measure = default_comparisons.headline(frame)
    for axis in default_comparisons.treatments(frame)[:_MOST_AXES]:
        if rows := default_comparisons.main_effects(frame, measure, axis)[1]:
            found = [f"{wording.effect_name(row)} ({wording.verdict(row)})" for row in rows]
            yield f"The verdicts on that measure, against {axis}={rows[0].control}, were: {_named(found)}."


def _named(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = [f"{len(distinct) - _MOST_NAMED} more"] if len(distinct) > _MOST_NAMED else []
    return wording.listed([*distinct[:_MOST_NAMED], *more])
