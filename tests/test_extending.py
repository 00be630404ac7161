"""What another package can add, with the public names alone."""

import json
import runpy
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

import mindmeet
from tests.conftest import MINDMEET, ONE_MOVE, ROOT, column

PACKAGE = ROOT / "tests/outside_package"
OUTSIDE = runpy.run_path(PACKAGE / "forecasting.py")
FORECAST = f"{PACKAGE}/forecasting.py:Forecast"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(PACKAGE)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_an_installed_package_adds_a_scenario_a_player_a_moderator_and_a_provider(start, installed, runtime):
    command = "run forecast --player llm --player pessimist --moderator greeter --model constant/12.5 --out run"
    job = start(MINDMEET, *command.split(), "--runtime", runtime, PYTHONPATH=installed)
    assert job.finish() == 0, job.err
    (episode,) = mindmeet.load("run")
    assert (episode.scenario, episode.moderator, episode.payoffs) == ("forecast", "greeter", [25, 200])
    assert [(move.label, move.amount) for move in episode.moves[:2]] == [("12.5%", 12.5), ("100%", 100)]
    assert [message.text for message in episode.messages] == ["Hi.", *["Hello."] * 3]
    assert any("Player 1 chose 100%" in call.prompt for call in episode.calls)


@pytest.mark.slow
def test_an_installed_packages_names_are_listed_and_its_provider_is_held_to_its_abilities(start, installed):
    job = start(MINDMEET, "list", PYTHONPATH=installed)
    assert job.finish() == 0
    assert all(text in job.out for text in ("Two players forecast rain", "Always forecasts rain", "Says hello"))
    command = "run stag-hunt --model constant/1 --set decide=probabilities --runtime inline"
    job = start(MINDMEET, *command.split(), PYTHONPATH=installed)
    assert job.finish() == 2
    assert "gives no token probabilities" in job.err


def test_an_own_answer_type_works_with_the_random_player_and_in_a_dry_run(play):
    amounts = column(play(FORECAST, players="random", seeds=3).moves, "amount")
    assert len(set(amounts)) == 12
    assert all(0 <= amount <= 100 for amount in amounts)
    assert mindmeet.estimate(mindmeet.Study(scenario=FORECAST, model="openai/scripted"), "dry").calls == 6


def test_a_move_that_is_neither_text_nor_a_number_is_refused(play):
    class Pair(OUTSIDE["Percent"]):
        def check(self, value):
            return [value, value]

    class Pairs(OUTSIDE["Forecast"]):
        async def play(self, table):
            await table.choose("Which?", Pair())

    (episode,) = play(Pairs, players=OUTSIDE["pessimist"])
    assert "a move must be text or a number, but Pair.check returned [100, 100]" in episode.error


def test_a_scenario_declares_its_headline_and_its_charts(play):
    results = play(FORECAST, seeds=4, sweep={"players": ["random", OUTSIDE["pessimist"]]})
    assert "Mean spread" in str(results)
    page = results.report().read_text()
    assert "Forecasts by round" in page
    assert "Mean spread" in page


def test_calls_hold_the_messages_and_the_schema_as_they_were_sent(play, server):
    calls = play(set=ONE_MOVE | {"rounds": 2}).calls.to_pylist()
    stored = [([(each["role"], each["text"]) for each in c["messages"]], json.loads(c["schema"])) for c in calls]
    sent = [[(each["role"], each["content"]) for each in call.messages] for call in server.calls]
    assert sorted(messages for messages, _ in stored) == sorted(sent)
    assert all(schema["properties"]["answer"]["enum"] == ["F", "J"] for _, schema in stored)
