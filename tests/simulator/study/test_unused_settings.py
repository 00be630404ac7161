"""What a study asks for and cannot apply is refused before anything is played."""

import re
from pathlib import Path

import pytest

from simulator import InputError, Study, evolve, train
from simulator.study.plan import plan

PD = "prisoners-dilemma"
PAID = {"paid": {"spec": "openai/m"}}
QUICK = {"runtime": "inline", "progress": False}
PLAIN_AND_DONOR = [{"name": "plain"}, {"name": "signed", "scenario": "donor", "set": {"mechanism": "contract"}}]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"models": PAID}, "no arm uses [models.paid]"),
        ({"models": PAID | {"judge": {"spec": "openai/j"}}, "model": "paid"}, "no arm uses [models.judge]"),
        ({"players": "grim", "set": {"llm.predict": True}}, "no arm uses llm.predict"),
        ({"players": "grim", "sweep": {"model.temperature": [0, 1]}}, "no arm uses model.temperature"),
        ({"players": "grim", "sweep": {"model": ["openai/a", "openai/b"]}}, "no arm uses model"),
        ({"set": {"moderator.model": "openai/m"}}, "no arm uses moderator.model"),
        ({"set": {"continuation": 0.5}, "sweep": {"rounds": [5, 9]}}, "no arm uses rounds"),
        ({"set": {"punishment_fine": 2}}, "no arm uses punishment_fine"),
        ({"arms": [{"name": "a", "players": "hm", "set": {"top_k": 1}}, {"name": "b", "set": {"top_k": 2}}]}, "'b'"),
        ({"arms": PLAIN_AND_DONOR}, "donor has no mechanism"),
        ({"sweep": {"scenario": [PD, "donor"], "mechanism": ["none", "contract"]}}, "donor has no mechanism"),
        ({"sweep": {"scenario": [PD, "donor"]}, "set": {"mechanism": "contract"}}, "donor has no mechanism"),
        ({"sweep": {"scenario": ["ordinal", PD], "game": [1, 2]}}, f"{PD} has no game"),
        ({"moderator": "llm", "set": {"talk_rounds": 0, "speaks": "talk-only"}}, "would never speak"),
    ],
)
def test_it_is_refused(study, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(Study(**{"scenario": PD} | study))


def test_a_typed_model_that_every_seat_overrides_is_refused():
    study = Study(scenario=PD, set={"seat0.model": "openai/a", "seat1.model": "openai/b"})
    with pytest.raises(InputError, match="no arm uses model"):
        plan(study.with_flags(settings={"model": "openai/c"}))


def test_what_one_arm_uses_or_a_flag_has_replaced_is_allowed():
    assert len(plan(Study(scenario=PD, sweep={"moderator": ["none", "llm"]}, set={"speaks": "talk-only"})).arms) == 2
    study = Study(scenario=PD, model="paid", models=PAID | {"cheap": {"spec": "openai/c"}}, set={"llm.predict": True})
    assert plan(study.with_flags(settings={"model": "cheap"})).arms[0].settings["seat0.model"] == "openai/c"
    assert plan(Study(scenario=PD, set={"continuation": 0.5, "rounds": 9})).warnings
    tried_with_bots = plan(Study(scenario=PD, set={"llm.predict": True}).with_flags(players=["grim"]))
    assert tried_with_bots.warnings == ["no arm uses llm.predict, so it changes nothing"]


def test_the_command_line_refuses_it_and_writes_nothing(cli):
    Path("study.toml").write_text('scenario = "stag-hunt"\n[models.paid]\nspec = "openai/m"')
    status, _, err = cli("run", "study.toml", "--out=out")
    assert (status, 'model = "paid"' in err, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize("extra", [{"models": PAID}, {"set": {"hm.top_k": 1}}])
def test_evolve_and_train_refuse_an_unused_setting(extra):
    population = {"members": {"llm": 1, "grim": 1}, "generations": 1}
    with pytest.raises(InputError, match="no arm uses"):
        evolve(Study(scenario=PD, population=population, **extra), "out", **QUICK)
    with pytest.raises(InputError, match="no arm uses"):
        train(Study(scenario="stories", **extra), "out", **QUICK)
