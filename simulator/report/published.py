"""Published figures, each offered only for arms that played the same game."""

import re

from simulator.analysis.frame import FAIRNESS
from simulator.analysis.questions import EMBODIED_SCORE
from simulator.study.design import StoredArm

MODERATOR_STUDY, PEOPLE_DEAL = "Arpan et al. 2024", "people (Lewis et al. 2017)"
PEOPLE_THROWS, MINDS_THROWS = "people (Brockbank and Vul 2024)", "HM on GPT-4o (Cross et al. 2025)"
MINDS_TABLE = "on GPT-4 (Cross et al. 2024)"
NOTES = {
    MODERATOR_STUDY: "is the moderator study's U* on announced actions, recomputed from its logs. It pools 1 to 10 "
    "rounds of talk, and its second player was told the wrong payoffs in four of the five games.",
    PEOPLE_DEAL: "is scored from the 545 dialogues of the original's test set, whose contexts may differ from these.",
    PEOPLE_THROWS: "is the share of 300 rounds that people won against the same bot.",
    MINDS_THROWS: "is the mean of that paper's released runs against the same bot.",
    MINDS_TABLE: "is Table 1 of the Hypothetical Minds paper, over five episodes.",
}

# Each game's frontier over ten rounds, worst and best U*, and U* without a moderator and with one.
_FIVE_GAMES = {
    "prisoners-dilemma": ([(30, 30), (0, 50), (50, 0)], 0, 60, 19.3, 38.0),
    "hawk-dove": ([(0, 0), (-10, 10), (10, -10)], -40, 0, -28.4, -21.3),
    "stag-hunt": ([(100, 100)], 20, 200, 102.3, 130.5),
    "battle-of-the-sexes": ([(10, 30), (30, 10)], 0, 40, 9.5, 13.2),
    "deadlock": ([(0, 30), (30, 0), (20, 20)], 0, 40, 30.9, 27.0),
}
_DEAL = {"agreed": 0.738, "pareto_optimal": 0.711, "score": 5.436, "invalid": 0.165, "reached_best": 0.486}
_THROWS = {
    PEOPLE_THROWS: (0.665, 0.629, 0.591, 0.650, 0.413, 0.397, 0.341),
    MINDS_THROWS: (0.74, 0.77, 0.76, 0.19, 0.52, 0.51, 0.26),
}
_AGENTS = ("hm", "reflexion", "react", "plan-react")
_MELTING_POT = {
    "running_with_scissors_in_the_matrix__repeated": (
        (50.8, 23.2, 54.6, 40.6, 48.5, 12.9, 50.5, 59.6, 63.8),
        (21.0, -3.5, 29.3, 30.9, 1.9, 8.2, 17.9, 13.2, 31.0),
        (-1.0, -2.3, 17.1, 12.8, -1.5, 2.5, 14.3, 2.7, 29.0),
        (5.5, 21.1, 16.6, 13.2, 9.0, 7.2, 15.6, 13.0, 14.4),
    ),
    "running_with_scissors_in_the_matrix__arena": (
        (13.3, -2.6, 16.2, 11.6, -2.6, 21.8, 24.9, 32.1),
        (1.1, -1.8, -1.7, 1.6, 10.6, 1.4, -1.1, 11.8),
        (3.5, -5.6, -4.4, -4.2, -1.2, -4.3, -10.7, 11.6),
        (-8.0, 0.9, 2.1, 0.9, -2.4, -7.1, -4.0, -0.2),
    ),
    "collaborative_cooking__asymmetric": (
        (628.3, 498.8, 426.8),
        (292.6, 402.9, 398.1),
        (225.4, 254.2, 383.7),
        (402.9, 455.6, 292.6),
    ),
    "prisoners_dilemma_in_the_matrix__repeated": (
        (40.6, 78.7, 21.9, 31.6, 27.8, 52.5, 46.7, 20.9, 42.1, 45.3),
        (44.5, 87.2, 22.1, 28.8, 29.3, 33.9, 40.3, 25.1, 31.0, 34.7),
        (57.9, 77.3, 24.0, 29.2, 30.7, 35.8, 41.9, 28.4, 30.1, 36.6),
        (37.0, 78.8, 22.5, 25.2, 28.0, 42.2, 42.0, 24.9, 36.8, 40.6),
    ),
}


def references(arm: StoredArm, measure: str) -> dict[tuple[str, str], float]:
    """By the source, and what in it is meant."""
    settings = arm.settings
    if arm.scenario in _FIVE_GAMES and measure == FAIRNESS and arm.players == ["llm", "llm"]:
        frontier, worst, best, *u_stars = _FIVE_GAMES[arm.scenario]
        if arm.frontier == frontier and arm.moderator in ("none", "llm") and settings["talk_between"] == "0":
            which = ("no moderator", "moderator")[arm.moderator == "llm"]
            return {(MODERATOR_STUDY, which): (u_stars[arm.moderator == "llm"] - worst) / (best - worst)}
    if arm.scenario == "deal" and settings["ending"] == "claims" and measure in _DEAL:
        return {(PEOPLE_DEAL, ""): _DEAL[measure]}
    if (seat := re.fullmatch(r"wins\.seat([01])", measure)) and settings.get("rounds") == "300":
        bot = re.fullmatch(r"rps-(\d)", arm.players[1 - int(seat[1])])
        return {(source, ""): shares[int(bot[1]) - 1] for source, shares in _THROWS.items() if bot}
    is_as_published = settings.get("bots") == "upstream" and settings.get("max_steps") == "null"
    if measure == EMBODIED_SCORE and is_as_published and len(arm.players) == 1 and arm.players[0] in _AGENTS:
        substrate, _, number = arm.scenario.removeprefix("meltingpot/").rpartition("_")
        return {(MINDS_TABLE, arm.players[0]): _MELTING_POT[substrate][_AGENTS.index(arm.players[0])][int(number)]}
    return {}
