"""What holds for every registered game, player and moderator, so that a new one is tested as soon as it has a name."""

import math

import pytest

from actors.base.settings import settings_of
from mindmeet import InputError, Study
from scenarios.meltingpot.engine import upstream
from simulator.study.loading.components import registered
from tests.conftest import only, rows
from tests.in_memory import play_in_memory

SHORT = {"rounds": 2, "talk_rounds": 1, "turns": 3, "proposals": 1, "max_steps": 12}
NEEDS = {
    "matrix": {"payoffs": [[[3, 3], [0, 5]], [[5, 0], [1, 1]]], "actions": ["cooperate", "defect"]},
    "ordinal": {"game": 7},
    "stories": {"story": "long-dyke"},
    "werewolf": {"seats": 5, "suspicions": True},
    "commons": {"seats": 2},
    "beauty-contest": {"seats": 3, "forecasts": True},
    "donor": {"seats": 4},
}
GAMES = [name for name in registered("scenario") if not name.startswith("meltingpot/")]
# Where a player that is made for one kind of game is at home.
HOMES = {
    "rws": "rock-paper-scissors",
    "rps": "rock-paper-scissors",
    "werewolf": "werewolf",
    "auction": "auction",
    "avalon": "avalon",
    "tutor": "tutor",
    "learner": "tutor",
    "harvester": "commons",
    "haggler": "deal",
    "discriminator": "donor",
    "openspiel/mcts": "openspiel/nim",
    "openspiel/cfr": "openspiel/coordinated_mp",
}
PLAYERS = [name for name in registered("player") if name != "cook"]


@pytest.fixture
def keeps_the_contract(server):
    def check(game, player, moderator="none", **settings):
        cls = registered("scenario").get(game)
        short = {name: value for name, value in SHORT.items() if cls and name in settings_of(cls)}
        settings = short | NEEDS.get(game, {}) | settings
        study = Study(scenario=game, players=player, moderator=moderator, model="openai/scripted", set=settings)
        played = play_in_memory(study, server)
        episode = only(played)
        assert episode.error is None
        paid = [sum(payoffs) for payoffs in zip(*(row.payoffs for row in episode.rounds), strict=True)]
        assert episode.payoffs == pytest.approx(paid)
        assert episode.u_star == pytest.approx(len(paid) * min(paid))
        if "mechanism" not in settings:  # Fines and side payments may leave the plain game's range.
            worst, best = episode.u_star_worst, episode.u_star_best
            assert (-math.inf if worst is None else worst) <= episode.u_star + 1e-9
            assert episode.u_star - 1e-9 <= (math.inf if best is None else best)
        assert all(move.valid for move in episode.moves)
        assert bool(episode.calls) == any([*episode.models, episode.moderator_model])
        assert rows(play_in_memory(study, server)) == rows(played)

    return check


@pytest.mark.parametrize(
    ("game", "player"),
    [
        pytest.param(game, player, marks=[pytest.mark.slow] if (game, player) == ("avalon", "hm") else [])
        for game in GAMES
        for player in ("llm", "hm", "react", "random")
    ],
)
def test_every_game_takes_the_general_players(keeps_the_contract, game, player):
    keeps_the_contract(game, player)


@pytest.mark.parametrize("player", PLAYERS)
def test_every_player_plays_its_own_kind_of_game(keeps_the_contract, player):
    keeps_the_contract(HOMES.get(player.partition("-")[0], "prisoners-dilemma"), player)


@pytest.mark.parametrize("moderator", registered("moderator"))
@pytest.mark.parametrize("game", ["stag-hunt", "deal", "commons"])
def test_every_moderator_joins_in(keeps_the_contract, game, moderator):
    keeps_the_contract(game, "follower", moderator)


@pytest.mark.parametrize("mechanism", ["mediator", "contract", "punishment"])
@pytest.mark.parametrize("game", ["rock-paper-scissors", "ordinal", "stag-hunt", "public-goods"])
def test_every_mechanism_works_beside_a_moderator(keeps_the_contract, game, mechanism):
    keeps_the_contract(game, "llm", "planner", mechanism=mechanism)


@pytest.mark.parametrize("game", ["stories", "public-goods", "trust"])
def test_runnable_hypotheses_work_in_every_game_of_fixed_actions(keeps_the_contract, game):
    keeps_the_contract(game, "hm", **{"hm.rules": True, "seed_rules": 1})


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("player", registered("player"))
def test_any_pairing_plays_or_is_refused_before_a_call(keeps_the_contract, server, game, player):
    try:
        keeps_the_contract(game, player)
    except InputError:
        assert server.calls == []


@pytest.mark.skipif(not upstream.is_installed(), reason="needs `mindmeet install meltingpot`")
@pytest.mark.parametrize("game", sorted(registered("scenario").keys() - set(GAMES)))
def test_every_meltingpot_scenario_plays(keeps_the_contract, game):
    keeps_the_contract(game, "cook" if "cooking" in game else "random")
