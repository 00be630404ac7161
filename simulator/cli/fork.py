"""`mindmeet fork`."""

import argparse
from pathlib import Path

from actors.base.errors import InputError
from simulator.cli.run import parse_settings, play_and_print, run_options
from simulator.study.setting_keys import GivenValue, split_names
from simulator.study.study import Study
from simulator.ui.paths import expand_user
from simulator.ui.terminal import wrapped
from simulator.workflows.forking import Change, estimate_without_code, plan_fork


def command(args: argparse.Namespace) -> int:
    settings = parse_settings([("model", args.model)], args.set)
    mover, speaker = _seat_and_text("--move", args.move), _seat_and_text("--message", args.message)
    if mover and mover[0] is None:
        raise InputError("--move takes a seat's number: the moderator makes no moves.")
    change = Change(
        at=args.at,
        moderators=split_names(args.moderator) if args.moderator else [],
        settings={key: GivenValue(text, Path.cwd(), typed=True) for key, text in settings.items()},
        move=mover and (mover[0] or 0, mover[1]),
        message=speaker,
        nth=args.nth,
    )
    study = Study.from_file(args.study) if args.study else None
    options = run_options(args)
    if (
        args.dry_run
        and not study
        and (estimate := estimate_without_code(args.folder, args.episode, change, args.times))
    ):
        print(wrapped(estimate))
        return 0
    planned, out = plan_fork(args.folder, args.episode, change, args.times, study, args.base_url)
    return play_and_print(planned, expand_user(args.out) if args.out else out, options, args.dry_run)


def _seat_and_text(flag: str, given: str | None) -> tuple[int | None, str] | None:
    if given is None:
        return None
    who, equals, text = given.partition("=")
    who = who.strip().removeprefix("seat")
    if not equals or not (who == "moderator" or who.isdecimal()):
        raise InputError(f"{flag} takes a seat's number, then = and the new {flag[2:]}, not {given!r}.")
    return None if who == "moderator" else int(who), text
