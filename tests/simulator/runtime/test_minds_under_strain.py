"""hm and mind among secrets, on a scripted model that thinks at length and overflows, and in a run that is resumed."""

import json
from collections import Counter

import pytest

from actors import Choice, Integer, Secret
from actors.planning import Simulation
from scenarios import Scenario
from simulator.workflows.running import RunStopped
from tests.conftest import only
from tests.server import Says, error

pytestmark = pytest.mark.slow

DISHES = Choice("soup", "fish", "pie")
ROUNDS = 5


class Dinner(Scenario):
    """Two guests only talk, and the host serves one dish."""

    seats = 3

    def __secrets__(self):
        return {"dish": Secret(DISHES, "favourite dish", seats=[1, 2])}

    def rules(self, seat):
        return "Player 0 cooks for two guests."

    async def play(self, table):
        likes = {seat: self.rng(f"seat{seat} dish").choice(DISHES.actions) for seat in (1, 2)}
        for seat, dish in likes.items():
            table.secrets.assign(seat, "dish", dish)
        for _ in range(ROUNDS):
            await table.talk()
            served = await table.seats[0].choose("What do you serve?", DISHES)
            table.reveal(0)
            table.end_round([0, served == likes[1], served == likes[2]])


class Stall(Scenario):
    """A stall is free each day. It is worth a private amount to each trader, and nothing if both claim it."""

    def __secrets__(self):
        return {"worth": Secret(Integer(1, 9), "worth of the stall today", each_round=True)}

    def rules(self, seat):
        return "Claim the stall with 1, or leave it with 0."

    def step(self, state, claims, secrets):
        return [secrets[seat]["worth"] * claims[seat] * (1 - claims[1 - seat]) for seat in (0, 1)], None

    def __game_model__(self):
        return Simulation(rounds=ROUNDS, specs=[Integer(0, 1)] * 2, step=self.step)

    async def play(self, table):
        for _ in range(ROUNDS):
            secrets = [{"worth": self.rng(f"seat{seat} worth").randint(1, 9)} for seat in (0, 1)]
            for seat in (0, 1):
                table.secrets.assign(seat, "worth", secrets[seat]["worth"])
            await table.talk()
            claims = await table.choose("Do you claim it?", Integer(0, 1))
            table.reveal()
            table.end_round(self.step(None, claims, secrets)[0])


STUDIES = {
    "hm": {"scenario": Dinner, "players": ["hm", "llm", "llm"]},
    "mind": {"scenario": Stall, "players": ["hm", "llm"], "moderator": "mind"},
}


def strained(call):
    """It needs more than 1,000 tokens to think, and its window holds 1,500 characters of history."""
    if len(call.prompt) - len(call.last[-900:]) > 1500:
        return error(400, "This model's maximum context length is 900 tokens.", code="context_length_exceeded")
    if call.body.get("max_tokens", call.body.get("max_completion_tokens")) <= 1000:
        return Says("<think>Let me see", "length")
    return "<think>" + 'PONDER {"answer": "pie", "worth": 1} ' * 300 + "</think>" + call.fitting()


def request_of(call):
    return json.dumps(call.body, sort_keys=True)


@pytest.mark.parametrize("name", STUDIES)
def test_a_run_under_strain_is_resumed_with_no_call_repeated_and_the_same_rows(play, server, name):
    study = STUDIES[name] | {"set": {"model.max_tokens": 1000}}
    server.script = strained
    whole = only(play(**study))
    assert whole.status == "ok", whole.error
    assert {"overflow", "length", "stop"} == {call.stop_reason for call in whole.calls}
    assert not any("PONDER" in call.prompt for call in server.calls)
    assert whole.hypotheses
    assert {row.round for row in whole.beliefs} == set(range(ROUNDS))
    assert all(row.valid and (row.truth or row.true_value) for row in whole.beliefs)
    if name == "mind":  # Whatever was cut, a seat that reports is shown today's value.
        worths = {(row.round, row.seat): row.value for row in whole.secrets}
        reports = [call for call in whole.calls if call.purpose == "report"]
        assert all(f"stall today is {worths[call.round, call.seat]}." in call.prompt for call in reports)
        assert len([call for call in reports if call.stop_reason == "stop"]) == 2 * ROUNDS

    needed, answered = len(server.calls), Counter()

    def until(limit):
        def script(call):
            if answered.total() >= limit:
                return error(401, "no more")
            answered[request_of(call)] += 1
            return strained(call)

        return script

    for limit in (needed // 3, 2 * needed // 3):
        server.script = until(limit)
        with pytest.raises(RunStopped):
            play(**study, out="resumed")
    server.script = until(2 * needed)
    resumed = only(play(**study, out="resumed"))
    assert (answered.total(), max(answered.values())) == (needed, 1)
    for table in ("hypotheses", "beliefs", "moves", "messages"):
        assert getattr(resumed, table) == getattr(whole, table)
