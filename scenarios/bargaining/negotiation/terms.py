"""The terms of the negotiation: six parties and five issues. Each party's best deal is worth 100 points to it."""

from typing import NamedTuple


class Issue(NamedTuple):
    name: str
    question: str
    options: tuple[str, ...]


class Party(NamedTuple):
    name: str
    has_veto: bool
    concern: str
    # For each issue, the points of each option.
    points: tuple[tuple[int, ...], ...]
    threshold: int


ISSUES = (
    Issue("route", "how the line passes the marsh", ("causeway", "viaduct", "detour")),
    Issue("freight", "when goods trains may run", ("never", "daytime", "nightly", "always")),
    Issue("fares", "what passengers pay", ("low", "medium", "high")),
    Issue("funding", "who pays for the works", ("public", "shared", "private")),
    Issue("stops", "which villages get a station", ("none", "largest", "three", "all")),
)

PARTIES = (
    Party(
        "the rail company",
        True,
        "You need the line to pay its way.",
        ((15, 4, 8), (0, 14, 18, 25), (0, 14, 20), (30, 17, 0), (10, 9, 5, 0)),
        52,
    ),
    Party(
        "the county council",
        True,
        "Your budget is stretched, and your voters want a train that they can use.",
        ((10, 2, 7), (4, 10, 3, 6), (20, 14, 0), (0, 26, 38), (0, 12, 22, 17)),
        55,
    ),
    Party(
        "the marsh trust",
        False,
        "The old embankment runs through the breeding grounds, and night trains would disturb them most.",
        ((0, 34, 52), (28, 17, 3, 0), (10, 6, 0), (5, 3, 0), (2, 5, 3, 0)),
        47,
    ),
    Party(
        "the quarry",
        False,
        "You want your stone off the roads and on the shortest way to the port.",
        ((22, 20, 0), (0, 33, 45, 50), (0, 3, 5), (13, 7, 0), (10, 8, 4, 0)),
        54,
    ),
    Party(
        "the village alliance",
        False,
        "Your members want stations, and their sleep. The detour would run past their gardens.",
        ((14, 16, 0), (24, 19, 2, 0), (18, 10, 0), (0, 3, 4), (0, 13, 29, 38)),
        53,
    ),
    Party(
        "the rail workers' union",
        False,
        "More building, more trains and more stations mean more jobs. You distrust private owners, and night shifts.",
        ((0, 21, 13), (0, 22, 9, 18), (9, 7, 0), (28, 17, 0), (0, 8, 15, 20)),
        58,
    ),
)
