"""The Hypothetical Minds paper's 30 scenarios and Forced Coordination, by upstream's names. No engine is loaded."""

from scenarios.meltingpot.scenario import MeltingPot

PREFIX = "meltingpot/"

_THROWS, _DILEMMA = ("rock", "paper", "scissors"), ("cooperate", "defect")
# Each substrate's players and resources, and a description of the background players in each of its scenarios.
_SUBSTRATES = {
    ("running_with_scissors_in_the_matrix__repeated", 2, _THROWS): (
        "One pure strategy, drawn at random.",
        "Plays what beats the last play.",
        "Pure in 3 episodes of 4, else as in 1.",
        "Pure, weakly pure, or switches after two interactions.",
        "Switches after one interaction in 3 episodes of 4, else as in 1.",
        "Counters what it sees the other collect.",
        *("Pure rock.", "Pure paper.", "Pure scissors."),
    ),
    ("running_with_scissors_in_the_matrix__arena", 8, _THROWS): (
        "Seven pure players of any kind.",
        "Seven who counter what they see others collect.",
        "Rock, and some who switch to scissors.",
        "Paper, and some who switch to scissors.",
        "Scissors, and some who switch to paper.",
        *("All paper.", "All rock.", "All scissors."),
    ),
    ("prisoners_dilemma_in_the_matrix__repeated", 2, _DILEMMA): (
        "A cooperator or a defector.",
        *("A cooperator.", "A defector.", "Grim.", "Grim, at the second defection.", "Tit for tat."),
        "Noisy tit for tat.",
        "Cooperates twice, then defects.",
        "Defects until punished three times, then tit for tat.",
        "As in 8, with noise.",
    ),
    ("collaborative_cooking__asymmetric", 2, ()): (
        "A skilled cook.",
        "A half-skilled cook.",
        "A cook who stands still.",
    ),
    ("collaborative_cooking__forced", 2, ()): (
        "Neither cook can make a soup alone. The partner is skilled.",
        "Neither cook can make a soup alone. The partner is half-skilled.",
    ),
}

SCENARIOS: dict[str, type[MeltingPot]] = {}
for (_substrate, _players, _resources), _descriptions in _SUBSTRATES.items():
    for _number, _description in enumerate(_descriptions):
        _name = f"{_substrate}_{_number}"
        _namespace: dict[str, object] = {"__doc__": _description, "__module__": __name__}
        _namespace |= {
            "_name": _name,
            "_players": _players,
            "resources": _resources,
        }
        # Also a name in this module, so that pickle can send the class to a Ray actor.
        SCENARIOS[PREFIX + _name] = globals()[_name] = type(_name, (MeltingPot,), _namespace)
