"""`mindmeet run`."""

import argparse
import dataclasses
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.name_clashes import find_shadowing_file
from simulator.checks.estimating.forecast import dry_run
from simulator.results import Results
from simulator.runtime.options import Options
from simulator.runtime.people.seating import SeatOptions
from simulator.study.grid import Flags
from simulator.study.plan import Plan, plan
from simulator.study.study import Study
from simulator.ui.paths import expand_user, run_folder
from simulator.ui.terminal import printable
from simulator.workflows.pilot import pilot_plan, project_from_pilot
from simulator.workflows.power import check_effect
from simulator.workflows.running import execute

_CAUSES_SHOWN = 3


def command(args: argparse.Namespace) -> int:
    options, (measure, effect) = run_options(args), _parse_effect(args)
    study, _ = study_and_flags(args)
    folder = study.base_folder or Path.cwd()
    study = dataclasses.replace(
        study,
        round_robin=study.round_robin or args.round_robin,
        measures=[
            *(str(folder / expand_user(entry)) if isinstance(entry, str) else entry for entry in study.measures),
            *(str(expand_user(entry).absolute()) for entry in args.measure),
        ],
    )
    planned = plan(study)
    if (shadow := find_shadowing_file([str(Path.cwd())])) and shadow not in planned.warnings:
        planned = dataclasses.replace(planned, warnings=[*planned.warnings, shadow])
    out = run_folder(
        args.out or None,
        planned.arms[0].scenario if "scenario" in study.sweep and not study.base_folder else Path(args.target).stem,
    )
    if args.pilot is None:
        return play_and_print(planned, out, options, args.dry_run, study.measures)
    if args.dry_run:
        return play_and_print(pilot_plan(planned, args.pilot), out, options, is_dry_run=True)
    outcome = execute(pilot_plan(planned, args.pilot), out, options)
    failures = failure_lines(Results(outcome.data))
    if not outcome.stopped:
        print(project_from_pilot(planned, out, options, outcome, effect, measure), *map(printable, failures), sep="\n")
    return exit_status(outcome.stopped, failures)


def _parse_effect(args: argparse.Namespace) -> tuple[str | None, float | None]:
    if args.effect is None:
        return None, None
    if args.pilot is None:
        raise InputError("--effect is the difference that a pilot plans for. Add --pilot 3, or drop it.")
    measure, _, size = args.effect.rpartition("=")
    try:
        effect = float(size)
    except ValueError:
        raise InputError(f"--effect takes a number, as in 0.1 or cooperation=0.2, not {args.effect!r}.") from None
    check_effect(effect)
    return measure.strip() or None, effect


def study_and_flags(args: argparse.Namespace) -> tuple[Study, Flags]:
    is_file = args.target.lower().endswith(".toml")
    study = Study.from_file(args.target) if is_file else Study()
    settings = parse_settings([("model", args.model), ("model.base_url", args.base_url)], args.set)
    study = study.with_flags(None if is_file else args.target, args.player, getattr(args, "moderator", None), settings)
    return dataclasses.replace(study, seeds=study.seeds if args.seeds is None else args.seeds), Flags()


def run_options(args: argparse.Namespace) -> Options:
    given = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(Options)}
    given["people"] = {f.name: getattr(args, f.name, None) for f in dataclasses.fields(SeatOptions)}
    return Options(**{name: value for name, value in given.items() if value is not None})


def play_and_print(
    planned: Plan, out: Path, options: Options, is_dry_run: bool, measures: Sequence[object] = ()
) -> int:
    if is_dry_run:
        print(dry_run(planned, out, options))
        return 0

    data, stopped, *_ = execute(planned, out, options)
    results = Results(data)
    failures = failure_lines(results)
    if results.episodes.num_rows:
        print(results)
        lines = [*failures, "", f"Tables (Parquet): {out}", _next_commands(results, str(out), measures)]
        print(printable("\n".join(lines)))
    return exit_status(stopped, failures)


def exit_status(stopped: str | None, failures: Sequence[str]) -> int:
    """Print why the run stopped, if it did, and return the command's exit status."""
    if stopped:
        sys.stdout.flush()
        print(printable(f"mindmeet: stopped early: {stopped} Running it again resumes it."), file=sys.stderr)
    return 1 if stopped or failures else 0


def parse_settings(pairs: list[tuple[str, str | None]], typed: list[str]) -> dict[str, str]:
    """Merge the settings that have flags of their own with those given with --set."""
    for assignment in typed:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in rounds=5, not {assignment!r}.")
        pairs.append((key.strip(), value))
    given = [(key, value) for key, value in pairs if value is not None]
    for key, count in Counter(key for key, _ in given).items():
        if count > 1:
            raise InputError(f"{key} is set twice. To compare values, join them with commas.")
    return dict(given)


def failure_lines(results: Results) -> list[str]:
    causes = Counter(pc.drop_null(results.episodes["error"]).to_pylist())
    lines = [f"  {count} x {' '.join(cause.split())}" for cause, count in causes.most_common(_CAUSES_SHOWN)]
    if len(causes) > _CAUSES_SHOWN:
        lines.append(f"  and {len(causes) - _CAUSES_SHOWN} other causes, in the `error` column of `episodes`")
    return ["", "Failed episodes are in no mean. Their causes:", *lines] if lines else []


def _next_commands(results: Results, out: str, measures: Sequence[object]) -> str:
    folder, last = shlex.quote(out), results.episodes["episode"][-1].as_py()[:8]
    flags = "".join(f" --measure {shlex.quote(str(measure))}" for measure in measures)
    return f"Charts:           mindmeet report {folder}{flags}\nRead an episode:  mindmeet show {folder} {last}"
