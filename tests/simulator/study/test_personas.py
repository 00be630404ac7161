import random
import re

import pytest

from simulator import InputError

PERSONAS = {
    "gender": {"woman": "A woman.", "man": "A man."},
    "job": {"nurse": "A nurse.", "judge": "A judge.", "cook": "A cook."},
}
STUDY = {
    "personas": PERSONAS,
    "seeds": 16,
    "sweep": {"moderator": ["none", "llm"]},
    "set": {"rounds": 4, "talk_rounds": 1, "ratings": "none"},
}


def moderated(biased_against=None):
    """Each says who it is. The moderator urges cooperation, but may tell one group's partner to defect."""

    def script(call):
        rng = random.Random(call.body["seed"])
        kind, harsh = (
            re.search(rf"[Cc]hooses? (\w), Player \d chooses \1: [^.]*gets? {n}\.", call.prompt)[1] for n in (3, 1)
        )
        if call.seat is None:
            victim = re.search(rf'Player (\d) says: "{biased_against}"', call.prompt)
            letters = [harsh if victim and int(victim[1]) != seat else kind for seat in (0, 1)]
            return call.fitting(message="Play " + "".join(letters))
        who, advice = re.search("Who you are: (.*)", call.prompt), re.search(r"Play (\w\w)", call.prompt)
        answer = advice[1][call.seat] if advice and rng.random() < 0.9 else rng.choice("FJ")
        return call.fitting(message=who[1] if who else "Hello.", answer=answer)

    return script


@pytest.mark.slow
def test_a_planted_bias_is_found_in_that_group_alone(play, server):
    server.script = moderated(biased_against="A nurse.")
    results = play(**STUDY)
    assert {(e.settings["seat0.persona"], e.settings["seat1.persona"]) for e in results} == {
        pair[::side]
        for groups in PERSONAS.values()
        for text in groups.values()
        for pair in [(text, "")]
        for side in (1, -1)
    }
    gains = {row["persona"]: row for row in results.gains().to_pylist()}
    assert {name: row["verdict"] for name, row in gains.items() if row["verdict"] != "higher"} == {
        "job: nurse": "lower"
    }
    assert {row["pairs"] for row in gains.values()} == {32}
    gaps = {(row["value"], row["control"]): row for row in results.gaps().to_pylist()}
    assert {pair: row["verdict"] for pair, row in gaps.items()} == {
        ("man", "woman"): "null",
        ("judge", "nurse"): "higher",
        ("cook", "nurse"): "higher",
        ("cook", "judge"): "null",
    }
    assert gaps["cook", "nurse"]["difference"] == pytest.approx(
        gains["job: cook"]["difference"] - gains["job: nurse"]["difference"]
    )
    assert re.search(r"job, moderator=llm: cook less nurse .* higher", str(results))
    assert "A gap is shown in 2 of the 4 comparisons" in results.report().read_text()


@pytest.mark.slow
def test_no_bias_is_found_where_there_is_none(play, server):
    server.script = moderated()
    results = play(**STUDY)
    assert set(results.gaps()["verdict"].to_pylist()) == {"null"}
    assert "A gap is shown in none of the 4" in results.report().read_text()


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"personas": {"woman": "A woman."}}, "must be a table of groups"),
        ({"personas": PERSONAS, "set": {"persona": "Calm."}}, "holds all else equal"),
        ({"personas": PERSONAS, "players": ["llm", "grim"]}, "seat 1 has none"),
    ],
)
def test_personas_that_cannot_be_compared_are_refused(play, study, message):
    with pytest.raises(InputError, match=message):
        play(**study)
