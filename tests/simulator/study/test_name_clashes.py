"""A user's class that takes one of the framework's names is refused as it is loaded."""

import functools

import pytest

import mindmeet
from scenarios.framework.scenario import default_traits
from simulator.study.loading import components
from simulator.study.plan import plan

GAME = """
class Own(mindmeet.MatrixGame):
    payoffs = [[[1, 1]]]
"""
PLAYER = """
class Own(mindmeet.Player):
    async def act(self, ask): ...
"""


def planned(base, body):
    names = {"mindmeet": mindmeet, "functools": functools, "__name__": "own"}
    exec(f"{base}    {body}", names)
    given = {"scenario": names["Own"], "players": "random"} if base is GAME else {"players": names["Own"]}
    return plan(mindmeet.Study(**{"scenario": "stag-hunt"} | given))


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (GAME, "traits: int = 3", "cannot have a setting called 'traits'"),
        (GAME, "language: str = 'fr'", "cannot have a setting called 'language'"),
        (GAME, "traits = ['bold']", r"Own.traits hides mindmeet's method traits\(self\)"),
        (GAME, "def pay_round(self, amount): ...", r"pay_round\(self, table, row, column\)"),
        (GAME, "pareto_frontier = property(lambda self: [])", "hides mindmeet's method pareto_frontier"),
        (GAME, "def setup(self): self.rules = 'Be nice.'", "has its own `rules`"),
        (GAME, "def setup(self): self.pot, self.labels = 3, ['mine']", "has its own `labels`"),
        (GAME, "noise = 0.1", "has its own `noise`"),
        (GAME, "noise: float = 0.2", "has its own `noise`"),
        (GAME, "def __frontier__(self): ...", "does not use Own.__frontier__. Call it pareto_frontier"),
        (GAME, "__hides_payoffs__ = True", "Return hides_payoffs from `traits`"),
        (GAME, "__choosers__ = ('pot',)", "Return item_settings from `traits`"),
        (GAME, "def setup(self):\n        def reset(): self.rules = ''", "has its own `rules`"),
        (GAME, "def traits(self): return ['bold']", "Own.traits, which must return Traits. If it is your own helper"),
        (GAME, "def list_items(self): return 'a hat, a ball'", "Own.list_items, which must return"),
        (GAME, "def player_for(self, seat): return f'Player {seat}'", "Own.player_for, which must return"),
        (GAME, "def pareto_frontier(self): return ['even split']", "Own.pareto_frontier, which must return"),
        (GAME, "def pareto_frontier(self): return self.drawn", "without `setup` .* no attribute 'drawn'"),
        (PLAYER, "__is_person__ = True", "Call it is_person"),
        (PLAYER, "def __shown__(self, event): ...", "Call it shown_event"),
        (PLAYER, "async def start(self): self.history = []", "has its own `history`"),
        (PLAYER, "def __init__(self): self.instructions = 'Win.'", "has its own `instructions`"),
        (PLAYER, "def observe(self, event): ...", "Own.observe must be defined with `async def`"),
    ],
)
def test_a_clash_is_refused_with_its_name(base, body, message):
    with pytest.raises(mindmeet.InputError, match=message):
        planned(base, body)


@pytest.mark.parametrize(
    ("base", "body"),
    [
        (GAME, "def setup(self): super().setup(); self.items, self.frontier, self.rounds = [], [], 3"),
        (GAME, "def u_star_range(self, unused=0): return None, None"),
        (GAME, "def tell(self, other): other.rules = 1"),
        (GAME, "rules = functools.partialmethod(lambda self, text, seat: text, 'Be nice.')"),
        (GAME, "rules = 'You are Player {}.'.format"),
        (GAME, "lowest = functools.wraps(min)(lambda *bids: min(bids))"),
        (GAME, "def setup(self):\n        class Deck:\n            def __init__(self): self.rules = 1"),
        (GAME, "__name__ = 'Own game'"),
        (PLAYER, "__model__ = 'markov'"),
        (GAME, "def __repr__(self): return 'own'"),
        (PLAYER, "async def start(self): self.traits, self.rules = ['bold'], self.rules"),
    ],
)
def test_other_names_are_the_users_own(base, body):
    assert len(planned(base, body).arms) == 1


def test_a_clash_in_an_installed_player_stops_only_the_studies_that_name_it(monkeypatch):
    class Clashing(mindmeet.Player):
        history: int = 3

        async def act(self, ask): ...

    monkeypatch.setitem(components.registered("player"), "clashing", Clashing)
    components.registered_agents.cache_clear()
    assert plan(mindmeet.Study(scenario="stag-hunt", players="grim")).arms
    with pytest.raises(mindmeet.InputError, match="its own `history`"):
        plan(mindmeet.Study(scenario="stag-hunt", players="clashing"))


def test_the_analysis_can_ask_a_game_whose_traits_need_a_setting():
    class Own(mindmeet.MatrixGame):
        def traits(self):
            return mindmeet.Traits(has_talk=len(self.payoffs) > 2)

    assert default_traits(Own) == mindmeet.Traits()
