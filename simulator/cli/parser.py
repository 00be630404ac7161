"""The command line's flags. Nothing heavy is imported here, so that --help answers at once."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from actors.base.errors import InputError, describe_unknown

_RUN_NOTES = """\
Commas and inclusive ranges make an axis of the sweep:
  mindmeet run prisoners-dilemma --moderator none,llm --out runs/first
  mindmeet run ordinal --set game=1..144 --player tit-for-tat --player random

Exit status: 0 all episodes finished, 1 some failed or the run stopped early, 2 bad input.
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _StoreOnce(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option} is given twice; to compare values, join them with commas")
        setattr(namespace, self.dest, values)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"mindmeet {version('mindmeet')}")
        parser.exit()


def _add_study_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("target", metavar="SCENARIO", help="a built-in name, FILE.py:Class, or STUDY.toml, which the options override")
    add(
        "--player",
        action="append",
        default=[],
        metavar="SPEC",
        help="once per seat, or once for all: a built-in name or FILE.py:name (default: llm)",
    )
    add(
        "--model",
        action=_StoreOnce,
        metavar="SPEC",
        help="local/REPO_OR_PATH, vllm/REPO_OR_DIR, openai/NAME, anthropic/NAME, "
        "or a name from [models] (default: a small local model)",
    )
    add("--base-url", metavar="URL", help="the address of a compatible server")
    add("--seeds", metavar="N|A..B", help="seeds 0 to N-1 (default: 1), or an inclusive range")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting, such as rounds=5, seat0.persona=TEXT or model.temperature=0.5",
    )


def _add_run_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--dry-run", action="store_true", help="count the episodes and estimate calls and cost; call nothing")
    add("--retry-failed", action="store_true", help="play the folder's failed episodes again, as new attempts")
    add("--pay-again", action="store_true", help="go on though an edit, an upgrade or damage makes paid calls repeat")
    add(
        "--no-wait",
        dest="wait",
        action="store_false",
        default=None,
        help="with model.batch=true: collect, submit the next batch and exit",
    )

    add = command.add_argument_group("where it runs").add_argument
    add("--runtime", metavar="ray|inline", help="Ray actors (default), or all in this process")
    add("--address", metavar="RAY_ADDRESS", help="join a Ray cluster: HOST:PORT or auto (default: a private one)")

    add = command.add_argument_group("limits, which hold across a cluster").add_argument
    add(
        "--max-in-flight",
        type=int,
        metavar="N",
        help="calls at once to each provider (default: 64 to a server, and what vLLM replicas can batch)",
    )
    add("--rpm", type=int, metavar="N", help="requests a minute to each provider")
    add("--tpm", type=int, metavar="N", help="tokens a minute to each provider, in and out")
    add(
        "--budget",
        type=float,
        metavar="USD",
        help="stop before the folder's calls, earlier runs' too, cost more (needed above about $20)",
    )
    add(
        "--episode-timeout",
        type=float,
        metavar="SECONDS",
        help="fail a longer episode, queueing aside (default: a day)",
    )
    add("--stall-timeout", type=float, metavar="SECONDS", help="replace an actor that is stuck so long (default: 60)")


def _add_people_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("people, with --player human or --moderator human").add_argument
    add("--via", metavar="terminal|browser", help="where they play (default: the terminal, for one person in a game)")
    add("--host", metavar="ADDRESS", help="where their pages listen (default: 127.0.0.1, this machine alone)")
    add("--port", type=int, metavar="N", help="the port of their pages (default: the folder's last, or a free one)")
    add("--public-url", metavar="URL", help="the address of your proxy or tunnel, for the links")
    add("--consent", metavar="FILE", help="a text that each person must agree to first")
    add("--participant-param", metavar="NAME", help="take each person's id from ?NAME=ID, and give one link for all")
    add("--time-limit", type=float, metavar="SECONDS", help="fail the episode if an answer takes longer")
    add("--completion-code", metavar="CODE", help="shown at the end; `unique` gives each seat its own")


def _add_judge_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("folder", metavar="DIR", help="a run folder")
    add("codebook", metavar="CODEBOOK.toml", nargs="?", help="the codes (default: promise, threat, lie and proposal)")
    add("--model", action=_StoreOnce, metavar="SPEC", help="the judge; commas give several, and their agreement")
    add("--base-url", metavar="URL", help="the address of a compatible server")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, such as model.temperature=0")
    add("--sheet", metavar="FILE.csv", help="write a blind sample for a person to code")
    add("--sample", type=int, default=100, metavar="N", help="the rows of that sheet (default: 100)")
    add("--codes", metavar="FILE.csv", help="read a person's codes, and report the agreement")
    _add_run_flags(command)


def _add_export_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("folder", metavar="DIR", help="a run folder")
    add("--format", required=True, metavar="chat|preference|bundle|methods", help="what to write")
    add("--out", required=True, metavar="PATH", help="a new file; for a bundle, a new folder or FILE.zip")
    add("--where", action="append", default=[], metavar="CONDITION", help="keep only outcomes such as 'payoff>=20'")
    add("--seat", metavar="N|moderator", help="only this seat's view (default: every player's)")
    add("--reader", default="trl", metavar="trl|openai", help="the layout of preference pairs (default: trl)")
    add("--measure", default="payoff", metavar="NAME", help="what makes a fork's branch the better (default: payoff)")
    add("--margin", type=float, default=0.0, metavar="SIZE", help="the difference that a pair must exceed (default: 0)")


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the main parser, and each command's parser by name."""
    parser = _Parser(prog="mindmeet", description="Language-model agents play moderated games.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add_command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog)

    run = add_command("run", "play a scenario or a study file into a run folder", _RUN_NOTES)
    _add_study_flags(run)
    add = run.add_argument
    add(
        "--moderator",
        action=_StoreOnce,
        metavar="SPEC",
        help="none (default), a built-in name, FILE.py:Class, or a trained FILE.toml",
    )
    add(
        "--measure",
        action="append",
        default=[],
        metavar="FILE.py:name",
        help="a function of an episode, added to the summary",
    )
    add(
        "--out", metavar="DIR", help="the run folder (default: runs/NAME); the same command again resumes or extends it"
    )
    add("--round-robin", action="store_true", help="play every pairing of the players or models, in both seat orders")
    add("--pilot", type=int, metavar="N", help="play N episodes an arm, keep them, and project cost, time and seeds")
    add(
        "--effect",
        metavar="[MEASURE=]SIZE",
        help="the difference that the pilot's seeds are to show (default: 0.1 in normalised U*)",
    )
    _add_run_flags(run)
    _add_people_flags(run)

    add = add_command("show", "print an episode as a transcript").add_argument
    add("folder", metavar="DIR", help="a run folder")
    add(
        "episode",
        metavar="EPISODE",
        nargs="?",
        help="an id, or its first characters (default: the first episode, and a list of the others)",
    )
    add("--animate", metavar="FILE.gif", help="write a Melting Pot episode as an animation instead")

    add = add_command("view", "watch a run in the browser, finished or still going").add_argument
    add("folder", metavar="DIR", help="a run folder, which is only read")
    add("--port", type=int, default=0, metavar="N", help="the port to listen on (default: any free one)")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="the address to listen on (default: this machine only)")

    add = add_command("report", "write one HTML file with the answers, the charts and the episodes").add_argument
    add("folders", metavar="DIR", nargs="+", help="run folders, finished or not")
    add(
        "--measure", action="append", default=[], metavar="FILE.py:name", help="a function of an episode, to report too"
    )
    add("--out", metavar="FILE.html", help="where to write it (default: report.html in the first folder)")
    add(
        "--contrast", action="append", default=[], metavar="TEXT", help="a comparison, as in 'moderator: llm - placebo'"
    )
    add("--margin", action="append", default=[], metavar="[MEASURE=]SIZE", help="the difference that is no effect")

    _add_judge_flags(add_command("judge", "have a model code each message or episode, blind to the arm"))
    _add_export_flags(add_command("export", "write data for fine-tuning, a replication bundle or a methods paragraph"))
    add = add_command("replay", "play a bundle again from its stored replies, and compare the tables").add_argument
    add("bundle", metavar="BUNDLE", help="a folder or zip file from `mindmeet export`. Its Python files are run")
    add("--out", required=True, metavar="DIR", help="a new run folder")

    fork = add_command(
        "fork", "replay an episode up to a round for free, continue it with and without a change, and compare"
    )
    add = fork.add_argument
    add("folder", metavar="DIR", help="a run folder")
    add("episode", metavar="EPISODE", help="an id, or its first characters")
    add(
        "--at", type=int, required=True, metavar="ROUND", help="the rounds to keep: 0 changes what `show` calls Round 1"
    )
    add(
        "--moderator",
        action=_StoreOnce,
        metavar="SPEC",
        help="none, or another moderator; commas make a branch of each",
    )
    add(
        "--model", action=_StoreOnce, metavar="SPEC", help="the new moderator's (default: the old one's, or a player's)"
    )
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the moderator")
    add("--move", action=_StoreOnce, metavar="SEAT=ACTION", help="replace a seat's move")
    add("--message", action=_StoreOnce, metavar="SEAT=TEXT", help="replace a public message; SEAT may be `moderator`")
    add("--nth", type=int, default=0, metavar="N", help="which of that seat's in the round (default: 0, the first)")
    add("--times", type=int, default=10, metavar="N", help="continuations of each branch (default: 10)")
    add("--base-url", metavar="URL", help="the server's address, which a folder does not keep")
    add("--study", metavar="STUDY.toml", help="the original study, if its models have several addresses")
    add("--out", metavar="DIR", help="the branches' run folder (default: under DIR/forks)")
    _add_run_flags(fork)

    train = add_command(
        "train", "improve the llm moderator's instructions, and test the result on games that it never saw"
    )
    _add_study_flags(train)
    add = train.add_argument
    add("--episodes", type=int, default=500, metavar="N", help="the most that the search may play (default: 500)")
    add("--coach", metavar="SPEC", help="the model that rewrites the guidance (default: the moderator's)")
    add("--out", metavar="DIR", help="where it goes (default: runs/train-NAME); the same command again resumes it")
    _add_run_flags(train)

    evolve = add_command("evolve", "play generations of a population, in which those who earn more have more children")
    _add_study_flags(evolve)
    add = evolve.add_argument
    add("--member", action="append", default=[], metavar="SPEC=N", help="N founders of this player; once for each kind")
    add("--generations", type=int, metavar="N", help="how many are played (default: 10)")
    add("--selection", metavar="RULE", help="moran (default), proportional or truncation")
    add("--moderator", action=_StoreOnce, metavar="SPEC", help="the moderator of every game (default: none)")
    add("--out", metavar="DIR", help="where it goes (default: runs/evolve-NAME); the same command again resumes it")
    _add_run_flags(evolve)

    add = add_command("check", "check a scenario or a model before you pay for a study of it").add_argument
    add(
        "target",
        metavar="SCENARIO",
        nargs="?",
        help="FILE.py:Class or a built-in name: does it play, repeat, keep its secrets and pay as it declares? "
        "No model is called",
    )
    add(
        "--model",
        metavar="SPEC",
        help="instead of a scenario: what does its server support, and does it understand games? About 45 short calls",
    )
    add("--base-url", metavar="URL", help="the address of a compatible server")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the scenario or the model")
    add("--seeds", metavar="N|A..B", help="the scenario's seeds to play (default: 8)")

    add = add_command("bench", "measure tokens a second on this machine's GPU, beside bare vLLM's").add_argument
    add("--model", action=_StoreOnce, required=True, metavar="vllm/REPO_OR_DIR", help="the model, loaded twice in turn")
    add("--set", action="append", default=[], metavar="model.KEY=VALUE", help="a setting of the model")
    add("--episodes", type=int, metavar="N", help="episodes of 31 calls (default: 4 times max_num_seqs, or 512)")

    add = add_command("list", "list the built-in names, or one's settings").add_argument
    add("name", metavar="NAME", nargs="?", help="a scenario, player or moderator, or `model`")

    add_command("install", "install Melting Pot's engine, without TensorFlow").add_argument(
        "what", choices=["meltingpot"]
    )
    return parser, dict(commands.choices)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. Raises InputError, with a suggestion for an unknown command or option."""
    parser, commands = build_parsers()
    if not arguments:
        parser.print_help()
        parser.exit(2)
    name, *rest = arguments
    if name not in commands:
        if name.startswith("-"):
            parser.parse_args([name])
        raise InputError(describe_unknown("command", name, commands))
    flags = ["--help", *re.findall(r"--[\w-]+", commands[name].format_usage())]
    for argument in rest:
        if argument.startswith("--") and (flag := argument.partition("=")[0]) not in (*flags, "--"):
            raise InputError(describe_unknown("option", flag, flags))
    return commands[name].parse_args(rest, argparse.Namespace(command=name))
