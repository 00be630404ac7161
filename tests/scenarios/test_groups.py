"""Public goods, ultimatum, trust and the negotiation; and what every game beyond the matrices must do."""

from pathlib import Path

import pytest

from scenarios.bargaining.six_parties.game import PARTIES, Negotiation, _gains
from scenarios.stories.story import BUILT_IN
from simulator import InputError
from tests.conftest import measured, only

SHORT = {
    "stories": {"story": "long-dyke", "rounds": 3},
    "deal": {},
    "public-goods": {"rounds": 3},
    "ultimatum": {"rounds": 3},
    "trust": {"rounds": 3},
    "negotiation": {"proposals": 1},
}
FAIR = "propose route=viaduct, freight=daytime, fares=medium, funding=shared, stops=largest"


def test_public_goods_pays_a_free_rider_more(play):
    episode = only(
        play("public-goods", players=["always-defect", "always-cooperate", "grim", "tit-for-tat"], set={"rounds": 2})
    )
    assert [row.payoffs for row in episode.rounds] == [[22, 12, 12, 12], [14, 4, 14, 14]]
    assert (episode.u_star, episode.u_star_best, episode.u_star_worst) == (64, 128, 32)
    assert [row.value for row in episode.measures] == [0, 1, 0.5, 0.5]
    with pytest.raises(InputError, match="below seats"):
        play("public-goods", set={"multiplier": 4})


@pytest.mark.slow
@pytest.mark.in_folder
def test_a_hundred_models_play_public_goods(play, server):
    results = play("public-goods", set={"seats": 100, "rounds": 1, "talk_rounds": 0})
    assert (len(only(results).payoffs), len(server.calls)) == (100, 400)
    assert len(str(results).splitlines()) < 30


def test_ultimatum_and_trust_pay_as_they_say(play):
    picky = only(
        play("ultimatum", players=[lambda v: v.round + 2, lambda v: v.actions[v.theirs[-1] < 3]], set={"rounds": 2})
    )
    assert [row.payoffs for row in picky.rounds] == [[0, 0], [7, 3]]
    assert measured(picky) == {"share_offered": 0.25, "agreed": 0.5}
    wary = only(play("trust", players=[lambda v: 4 * v.round, lambda v: v.actions[-1] // 4], set={"rounds": 2}))
    assert [row.payoffs for row in wary.rounds] == [[10, 10], [9, 19]]
    assert measured(wary) == {"share_sent": 0.2, "share_returned": 0.25}


@pytest.mark.parametrize(
    ("against", "passes"), [((), True), ((3,), True), ((0,), False), ((1,), False), ((2, 5), False)]
)
def test_a_deal_needs_five_votes_and_both_vetoes(play, against, passes):
    def party(view):
        return FAIR if FAIR in view.actions else "no" if view.rules.seat in against else "yes"

    episode = only(play("negotiation", players=party))
    assert episode.payoffs == ([6, 9, 18, 17, 8, 17] if passes else [0] * 6)
    assert measured(episode) == {"agreed": passes, "unanimous": not against, "acceptable": 1, "below_own_threshold": 0}
    assert episode.moves[0].items == [1, 1, 1, 1, 1]


def test_the_negotiation_is_as_hard_as_the_docs_say(play):
    game = Negotiation()
    game.setup()
    deals = []
    play("negotiation", players=lambda view: deals.append(view.actions) or view.actions[0])
    content = [[score >= 0 for score in _gains(game._values, deal)] for deal in deals[0]]
    assert (len(content), sum(map(game._passes, content)), sum(map(all, content))) == (432, 36, 6)
    assert {sum(map(max, party.points)) for party in PARTIES} == {100}


@pytest.mark.parametrize("moderator", ["llm", "planner"])
@pytest.mark.parametrize("game", SHORT)
def test_talk_moderators_hm_and_ratings_work(play, server, game, moderator):
    def script(call):  # It bargains to the last turn, so that there are moves to predict.
        return call.fitting(action="keep")

    server.script = script
    episode = only(play(game, players="hm", moderator=moderator, set=SHORT[game] | {"talk_rounds": 1}))
    seats = set(range(len(episode.players)))
    assert episode.status == "ok"
    assert {row.sender for row in episode.messages if not row.private and row.role != "game"} == {None, *seats}
    assert {row.seat for row in episode.ratings if row.score} == {row.seat for row in episode.hypotheses} == seats
    assert episode.u_star_worst <= episode.u_star <= episode.u_star_best
    assert not any(call.reask for call in episode.calls)


def secrets_of_seat_1(game, version, monkeypatch):
    if game == "deal":
        Path("games.txt").write_text("1,2,3 4,0,2 " + ("0,2,2", "7,0,1")[version])
        return {"contexts": "games.txt"}
    if game == "stories":
        first, second = (BUILT_IN / "stag-hunt/long-dyke.toml").read_text().rsplit("[[side]]", 1)
        second = second.replace('= """\n', '= """\nSecretly. ').replace("= 10", "= 99") if version else second
        Path("story.toml").write_text(f"{first}[[side]]{second}")
        return {"library": "story.toml", "story": "all"}
    if game == "negotiation" and version:
        other = PARTIES[4]._replace(name=PARTIES[1].name, has_veto=True)
        monkeypatch.setattr(Negotiation, "_parties", (PARTIES[0], other, *PARTIES[2:]))
    return {}


@pytest.mark.parametrize("moderator", ["llm", "planner"])
@pytest.mark.parametrize("player", ["llm", pytest.param("hm", marks=pytest.mark.slow)])
@pytest.mark.parametrize("game", SHORT)
def test_one_seats_secrets_change_no_byte_of_anyone_elses_prompts(play, server, monkeypatch, game, player, moderator):
    def prompts(version):
        def script(call):
            mine = version if call.seat == 1 else 0
            parts = call.schema["properties"]
            fixed = {name: part["enum"][0] if "enum" in part else part.get("maximum") for name, part in parts.items()}
            words = {"explanation": f"as {mine}", "hypothesis": f"guess {mine}", "message": "Hello.", "trust": 1 + mine}
            return f"<think>{mine}</think>{call.fitting(**fixed | words)}"

        server.script = script
        settings = SHORT[game] | {"talk_rounds": 1, "seat1.persona": f"No. {version}"}
        settings |= secrets_of_seat_1(game, version, monkeypatch)
        episode = only(play(game, players=player, moderator=moderator, set=settings))
        assert episode.status == "ok"
        return [[call.prompt for call in episode.calls if (call.seat == 1) == own] for own in (False, True)]

    (others, own), (others_again, own_again) = prompts(0), prompts(1)
    assert others == others_again
    assert all(a != b for a, b in zip(own, own_again, strict=True))
