"""What agents are told in Melting Pot. After a deliberate change, raise the _version and run with UPDATE_GOLDEN=1."""

import itertools
import re
from pathlib import Path

from actors.base.templates import Templates, built_in_templates
from tests.conftest import assert_golden, only
from tests.scenarios.meltingpot.test_meltingpot import ARENA, KITCHEN, PD, RWS, engine, steps

pytestmark = engine

GOLDEN = Path(__file__).parent / "golden"
STUDIES = {
    "duel": {"scenario": f"{RWS}6", "players": "hm", "set": steps(250, infer="model")},
    "arena": {"scenario": f"{ARENA}2", "players": "plan-react", "set": steps(60)},
    "dilemma": {
        "scenario": f"{PD}0",
        "players": ["reflexion", "react"],
        "moderator": "llm",
        "set": steps(120, talk_rounds=1),
    },
    "kitchen": {"scenario": f"{KITCHEN}0", "players": "hm", "set": steps(160)},
}


def serving_plan(call):
    """It serves from the fullest pot that the prompt lists, and leaves the tomatoes to its partner."""
    if not (pots := re.findall(r"- pot at (\d,\d)[^:]*: (\w+)", call.last)):
        return [{"do": "interact", "at": re.search(r"not yet seen: \((\d,\d)", call.last)[1]}]
    pot, _ = max(pots, key=lambda each: each[1])
    dishes, delivery = (re.search(rf"- {kind} at (\d,\d)", call.last)[1] for kind in ("dishes", "delivery"))
    plan = [("interact", dishes), ("wait", pot), ("interact", pot), ("interact", delivery)]
    return [{"do": verb, "at": at} for verb, at in plan["holding a dish" in call.last.rpartition("Step ")[2] :]]


def script(call):
    """Its words are fixed, so that the prompts depend on no call's seed."""
    texts = dict.fromkeys(("explanation", "message", "hypothesis", "strategy", "reflection", "prediction"), "Words.")
    fields = call.schema["properties"]
    chosen = {name: part["enum"][0] for name, part in fields.items() if "enum" in part}
    if "plan" not in fields:
        return call.fitting(**texts, **chosen, amount=3)
    if "at" in fields["plan"]["items"]["properties"]:
        return call.fitting(**texts, plan=serving_plan(call))
    wanted = re.search(r"(?m)^- (?:paper|defect):.*\(.*|^Least.*", call.last)[0]
    moves = [f"move_to({cell})" for cell in re.findall(r"\((\d+,\d+)\)", wanted)[:3]]
    return call.fitting(**texts, plan=moves + ["hunt(11,7)"] * wanted.startswith("-"))


def test_every_template_is_as_pinned(play, server, monkeypatch):
    rendered, render = set(), Templates.render

    def recording_render(self, template, /, **variables):
        rendered.add(template)
        return render(self, template, **variables)

    monkeypatch.setattr(Templates, "render", recording_render)
    server.script = script
    for name, study in STUDIES.items():
        episode = only(play(**study))
        assert episode.error is None
        assert_golden(episode, GOLDEN / f"{name}.txt")
        for call in episode.calls:
            is_before_the_start = call.purpose == "talk" and call.round == 0
            assert is_before_the_start or re.search(r"(?i)step \d+", call.prompt), call.purpose
            assert not re.search(r"(?i)\bround \d|\d+ of 10\b", call.prompt), call.purpose
    assert {path.stem for path in built_in_templates().values() if "meltingpot" in path.parts} - rendered == set()


def test_in_the_kitchen_a_prediction_is_judged_only_on_what_follows_it(play, server):
    server.script = script
    episode = only(play(f"{KITCHEN}0", players="hm", set=steps(300)))
    deliveries = [int(step) for m in episode.messages for step in re.findall(r"Delivery \d+, at step (\d+)", m.text)]
    spans = {
        tuple(map(int, re.search(r"From step (\d+) to the delivery at step (\d+)", call.prompt).groups()))
        for call in episode.calls
        if call.purpose == "judge"
    }
    assert len(spans) > 2
    assert all(
        any(before <= start < end == after for before, after in itertools.pairwise(deliveries)) for start, end in spans
    )
    strategy = next(call.prompt for call in episode.calls if call.purpose == "strategy")
    assert re.search(r"- pot at \d,\d.*(of 3 tomatoes|cooking|ready)", strategy)
    assert not any("stopped at wait" in (row.result or "") for row in episode.plans)


def test_a_strategys_amount_is_restated_consistently_and_show_says_why_the_episode_ended(play, server, cli):
    server.script = script
    results = play(f"{RWS}6", players="plan-react", set=steps(30))
    assert "how many to pick up beyond the 1 that you start with" in server.calls[0].last
    assert "collect 3 rock (with the 1 that you start with, that makes 4)" in server.calls[1].last
    text = cli("show", results.folder)[1]
    assert "sets a strategy, to itself: rock; amount: 3" in text
    assert "Ended: The episode reached max_steps, at step 30." in text
