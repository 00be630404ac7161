"""An episode that ends early keeps what was played."""

import asyncio

import pytest

from actors import Choice
from scenarios import Scenario
from simulator import InputError
from tests.conftest import KEY, only
from tests.server import error

GAME = {"rounds": 3, "talk_rounds": 1}


@pytest.mark.parametrize("runtime", ["inline", pytest.param("ray", marks=pytest.mark.slow)])
def test_a_prompt_that_is_rejected_at_the_closing_ratings(play, server, monkeypatch, runtime):
    monkeypatch.setattr("simulator.runtime.calls.retries._WAIT_FOR_EVIDENCE", 0.2)

    async def script(call):
        if call.kind == "trust" and call.seat == 0:
            return error(400, "not this one")
        return await asyncio.sleep(0.1 if call.kind == "trust" else 0)

    server.script = script
    episode = only(play(set=GAME, runtime=runtime))
    assert (episode.status, episode.payoffs) == ("failed", None)
    assert "not this one" in episode.error
    assert (len(episode.messages), len(episode.moves), len(episode.rounds)) == (2, 6, 3)
    assert episode.labels


class Dawdles(Scenario):
    def rules(self, seat):
        return "Pick a door."

    async def play(self, table):
        await table.seats[0].choose("Which door?", Choice("left", "right"))
        table.end_round([1, 2])
        await asyncio.sleep(60)


def test_an_episode_that_runs_out_of_time(play):
    episode = only(play(Dawdles, model=None, players="random", episode_timeout=0.2))
    assert "time limit" in episode.error
    assert (len(episode.moves), [row.payoffs for row in episode.rounds]) == (1, [[1, 2]])


class Careless(Dawdles):
    login: str = ""

    async def play(self, table):
        raise RuntimeError(f"{KEY} was refused")


def test_a_key_reaches_neither_its_error_nor_its_settings(play, server):
    assert "[key] was refused" in only(play(Careless, players="random")).error
    with pytest.raises(InputError, match="login holds the value of"):
        play(Careless, players="random", set={"login": KEY})
