"""A user's class that takes one of the framework's names is refused as it is loaded."""

import pytest

import mindmeet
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
    names = {"mindmeet": mindmeet, "__name__": "own"}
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
        (GAME, "noise: float = 0.2", "has its own `noise`"),
        (GAME, "def __frontier__(self): ...", "does not use Own.__frontier__. Call it pareto_frontier"),
        (GAME, "__hides_payoffs__ = True", "Return hides_payoffs from `traits`"),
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
        (GAME, "def __repr__(self): return 'own'"),
        (PLAYER, "async def start(self): self.traits, self.rules = ['bold'], self.rules"),
    ],
)
def test_other_names_are_the_users_own(base, body):
    assert len(planned(base, body).arms) == 1
