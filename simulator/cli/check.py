"""`mindmeet check`."""

import argparse

from actors.base.errors import InputError
from simulator.checks.model.checking import check_model
from simulator.checks.scenario.checking import SEEDS, check_study
from simulator.cli.run import parse_settings
from simulator.study.grid import Flags
from simulator.study.study import Study


def command(args: argparse.Namespace) -> int:
    if bool(args.target) == bool(args.model):
        raise InputError("check takes either a scenario or --model SPEC. See `mindmeet check --help`.")
    if args.model:
        if args.seeds:
            raise InputError("--seeds is for checking a scenario. A model is always asked the same questions.")
        print(check_model(parse_settings([("model", args.model), ("model.base_url", args.base_url)], args.set)))
        return 0
    if args.base_url:
        raise InputError("--base-url is for checking a model. Checking a scenario calls no server.")
    study = Study(seeds=SEEDS if args.seeds is None else args.seeds)
    found = check_study(study.with_flags(args.target, settings=parse_settings([], args.set)), Flags())
    print(found)
    return 1 if found.faults else 0
