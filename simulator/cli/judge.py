"""`mindmeet judge`."""

import argparse

from actors.base.errors import InputError
from simulator.analysis.agreement import agreement, agreement_cells
from simulator.analysis.code_summary import code_cells, describe_unread, rate_cells
from simulator.analysis.reading.run_data import open_folders
from simulator.checks.estimating.forecast import dry_run
from simulator.cli.run import exit_status, failure_lines, parse_settings, run_options
from simulator.results import Results
from simulator.store.code_table import read_codes
from simulator.study.grid import Flags
from simulator.study.study import Study
from simulator.ui.paths import expand_user
from simulator.ui.terminal import columns, one_line, printable
from simulator.workflows.judging.judging import JUDGES_FOLDER, Judging
from simulator.workflows.judging.sheets import write_sheet


def command(args: argparse.Namespace) -> int:
    if not (args.model or args.sheet or args.codes):
        raise InputError("name the judge with --model. For a person, write a --sheet and read it back with --codes.")
    if args.sample < 1:
        raise InputError(f"--sample is the number of rows of the sheet, at least 1, not {args.sample}.")
    options, judging = run_options(args), Judging(args.folder, args.codebook)
    settings = parse_settings([("model", args.model), ("model.base_url", args.base_url)], args.set)
    planned = judging.plan(Study().with_flags(settings=settings), Flags(), options.retry_failed) if args.model else None
    if args.dry_run:
        print(dry_run(planned, judging.folder / JUDGES_FOLDER, options) if planned else "No model would be called.")
        return 0
    if args.sheet:
        rows = write_sheet(expand_user(args.sheet), judging.transcripts, judging.codebook, args.sample)
        print(printable(f"Wrote {rows:,} rows to {args.sheet}. Fill in yes or no, and read it back with --codes."))
    if args.codes:
        judging.add_sheet(expand_user(args.codes))
    outcome = judging.run(planned, options) if planned else None
    codes = read_codes(judging.folder)
    for cells in (
        code_cells(codes),
        rate_cells(open_folders([judging.folder]).frame),
        agreement_cells(agreement(codes)),
    ):
        if len(cells) > 1:
            print(columns([[one_line(cell) for cell in row] for row in cells]), end="\n\n")
    failures = failure_lines(Results(outcome.data)) if outcome else []
    if outcome and (unread := describe_unread(codes)):
        failures.append(f"{unread} Add --retry-failed to ask for those again.")
    if outcome:
        print(printable("\n".join([*failures, f"The codes are now measures: mindmeet report {args.folder}"])))
    return exit_status(outcome.stopped if outcome else None, failures)
