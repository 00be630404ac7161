"""The public surface. Once released, a line here or in surface.txt may be added to, but never removed or changed."""

import importlib
import inspect
import os

import mindmeet
import scenarios
from actors.base.settings import settings_of
from actors.models.config import ModelConfig
from simulator.cli.parser import build_parsers
from simulator.study.registry import KINDS, registered
from tests.conftest import ROOT

RUNNING = (
    "--dry-run --retry-failed --pay-again --no-wait --runtime --address --max-in-flight --rpm --tpm --budget "
    "--episode-timeout --stall-timeout"
)
FLAGS = {
    "run": "-h --help --player --model --base-url --seeds --set --moderator --measure --out --round-robin "
    f"--pilot --effect {RUNNING} --via --host --port --public-url --consent --participant-param --time-limit "
    "--completion-code",
    "train": f"-h --help --player --model --base-url --seeds --set --episodes --coach --out {RUNNING}",
    "check": "-h --help --model --base-url --set --seeds",
    "bench": "-h --help --model --set --episodes",
    "report": "-h --help --measure --out --contrast --margin",
    "judge": f"-h --help --model --base-url --set --sheet --sample --codes {RUNNING}",
    "export": "-h --help --format --out --where --seat --reader --measure --margin",
    "evolve": "-h --help --player --model --base-url --seeds --set --member --generations --selection --moderator "
    f"--out {RUNNING}",
    "replay": "-h --help --out",
    "fork": (
        f"-h --help --at --moderator --model --set --move --message --nth --times --base-url --study --out {RUNNING}"
    ),
    "show": "-h --help --animate",
    "view": "-h --help --port --host",
    "list": "-h --help",
    "install": "-h --help",
}
SUBSTRATES = {
    "running_with_scissors_in_the_matrix__repeated": 9,
    "running_with_scissors_in_the_matrix__arena": 8,
    "prisoners_dilemma_in_the_matrix__repeated": 10,
    "collaborative_cooking__asymmetric": 3,
    "collaborative_cooking__forced": 2,
}
BUILT_IN_NAMES = {
    "scenario": "prisoners-dilemma hawk-dove stag-hunt battle-of-the-sexes deadlock akata-prisoners-dilemma "
    "akata-battle-of-the-sexes chicken turn-taking-dilemma rock-paper-scissors ordinal matrix "
    "stories deal public-goods ultimatum trust negotiation werewolf commons beauty-contest money-request donor "
    + " ".join(f"meltingpot/{name}_{number}" for name, count in SUBSTRATES.items() for number in range(count)),
    "player": "llm hm react reflexion plan-react rule-mind human level-k adaptive follower reciprocator stubborn "
    "opportunist "
    "random always-cooperate always-defect tit-for-tat tit-for-two-tats grim win-stay-lose-shift "
    "alternator defect-once rws-0 rws-1 rws-2 rws-3 rws-4 rws-5 rws-6 rws-7 rws-8 "
    "pd-0 pd-1 pd-2 pd-3 pd-4 pd-5 pd-6 pd-7 pd-8 pd-9 rps-1 rps-2 rps-3 rps-4 rps-5 rps-6 rps-7 cook "
    "rational punisher werewolf-bot harvester discriminator openspiel/mcts openspiel/cfr",
    "moderator": "llm placebo planner mind human",
}
TALK = "talk_rounds talk_between message_words ratings"
MECHANISM = "rounds mechanism punishment_fine punishment_points"
MATRIX = f"{TALK} {MECHANISM} noise misperception continuation labels option_order payoff_scale"
SETTINGS = {
    registered("scenario")["stories"]: f"{MATRIX} story split library",
    registered("scenario")["deal"]: f"{TALK} ending turns contexts",
    registered("scenario")["public-goods"]: f"{TALK} {MECHANISM} seats endowment multiplier rated",
    registered("scenario")["ultimatum"]: f"{TALK} rounds pot",
    registered("scenario")["trust"]: f"{TALK} rounds stake multiplier",
    registered("scenario")["negotiation"]: f"{TALK} proposals",
    registered("moderator")["planner"]: "reasks on_invalid explanation_words speaks advice delegation explain replan",
    registered("moderator")[
        "mind"
    ]: "reasks on_invalid explanation_words speaks advice delegation explain replan hypotheses candidates top_k",
    scenarios.MatrixGame: f"{MATRIX} payoffs actions",
    registered("scenario")["ordinal"]: f"{MATRIX} game",
    registered("scenario")["meltingpot/collaborative_cooking__asymmetric_0"]: "seats max_steps bots talk_rounds "
    "talk_between message_words ratings",
    registered("player")["llm"]: "reasks on_invalid explanation_words persona beliefs predict decide",
    registered("player")["hm"]: "reasks on_invalid explanation_words persona beliefs memory "
    "variant alpha threshold top_k lead max_targets hypothesis_words infer rules seed_rules depth max_role_targets",
    registered("player")["react"]: "reasks on_invalid explanation_words persona beliefs memory sees_others",
    registered("scenario")["werewolf"]: "seats wolves seer doctor first_role exile reveal_roles suspicions rounds "
    "talk_rounds message_words",
    registered("scenario")["commons"]: f"{TALK} rounds seats capacity",
    registered("scenario")["beauty-contest"]: f"{TALK} rounds seats factor forecasts",
    registered("scenario")["donor"]: "seats rounds endowment multiplier reputation",
    ModelConfig: "spec revision temperature top_p max_tokens reasoning_effort context_window structured extra_body "
    "base_url api_key_env retries timeout price rpm tpm tensor_parallel replicas engine placement_timeout load_timeout "
    "backend quantisation batch",
}


def described(name, member):
    if not (inspect.isfunction(member) or inspect.isclass(member)):
        return name
    try:
        arguments = inspect.signature(member).parameters
    except ValueError:
        return name
    return f"{name}({', '.join(each for each in arguments if each != 'self' and not each.startswith('_'))})"


def test_names_members_and_arguments():
    """UPDATE_GOLDEN=1 writes the file."""
    lines = []
    for module in map(importlib.import_module, mindmeet._MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            assert getattr(mindmeet, name) is value
            lines.append(described(f"{module.__name__}.{name}", value))
            if inspect.isclass(value) and value.__module__.startswith(("actors", "scenarios", "simulator")):
                public = [(key, each) for key, each in vars(value).items() if not key.startswith("_")]
                lines += sorted(described(f"    .{key}", each) for key, each in public)
    if os.environ.get("UPDATE_GOLDEN"):
        (ROOT / "tests/surface.txt").write_text("\n".join(lines) + "\n")
    assert lines == (ROOT / "tests/surface.txt").read_text().splitlines()


def test_flags():
    assert {name: " ".join(parser._option_string_actions) for name, parser in build_parsers()[1].items()} == FLAGS


def test_built_in_names_and_settings():
    assert {kind: " ".join(registered(kind)) for kind in KINDS} == BUILT_IN_NAMES
    assert {cls: " ".join(settings_of(cls)) for cls in SETTINGS} == SETTINGS
