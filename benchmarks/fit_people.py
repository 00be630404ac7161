"""Fits the built-in player `people` to two published logs, and rewrites the file that ships it.

    python benchmarks/fit_people.py FOLDER

FOLDER holds `nay` and `brockbank`, each as a run folder that `mindmeet import` made. A new fit changes how `people`
and the agents that use it play, so raise their versions with it.
"""

import argparse
from pathlib import Path

import numpy as np

from actors.minds.strategies import storage
from actors.minds.strategies.fitting import fit
from actors.minds.strategies.library import library
from actors.minds.strategies.population import FittedPopulation
from actors.minds.strategies.recording import Recording, prescribe
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.analysis.strategies.recordings import recorded_play

CREDIT = [
    "Parameters fitted to the logs below. No move of them is included.",
    "Prisoner's Dilemma: eight laboratory studies, as pooled by Nay and Vorobeychik (PLOS ONE 11:e0155656, 2016; "
    "JohnNay/datafsm). MIT licence, copyright John Nay and Jonathan Gilligan. Among them are Dal Bó and Fréchette "
    "(2011) and Fudenberg, Rand and Dreber (2012); CC BY 4.0, American Economic Association.",
    "Rock-paper-scissors: Brockbank and Vul (Cognitive Psychology 151:101654, 2024; "
    "erik-brockbank/rps-bot-manuscript-public). CC0.",
]
# These had random payoffs, or ran against a clock. Their payoffs and length would pass them off as plain games.
OTHER_GAMES = ["BR2", "KS4", "FO19", "FO20", "FO21", "FO22"]


def fitted(folder: Path) -> FittedPopulation:
    (play,), _ = recorded_play(Frame(open_folders([folder])), "condition")
    is_plain = ~np.isin(play.seats["group"].to_numpy(), OTHER_GAMES)
    kept = play.recording.select(is_plain[play.seat_of])
    used, game = np.unique(kept.game, return_inverse=True)
    recording = Recording([kept.games[place] for place in used], game, *kept[2:])
    strategies = library(recording.games)
    return fit(recording, prescribe(recording, strategies), strategies)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    contents = storage.encode_populations([fitted(folder / name) for name in ("nay", "brockbank")], CREDIT)
    Path(storage.__file__).with_name("people.json").write_bytes(contents)
    print(f"people.json has {len(contents):,} bytes.")
