"""Which agent does best: each is scored only against what all of them met."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simulator.analysis import questions, wording
from simulator.analysis.frame import Frame, members
from simulator.analysis.intervals import Floats, Ints, estimate
from simulator.analysis.means import Mean, mean_of_values


class Standing(NamedTuple):
    entrant: str
    score: Mean
    # For one episode, or NaN where unknown.
    cost: float
    tokens: float


class League(NamedTuple):
    """The agents in one kind of game, best first."""

    game: str
    measure: str
    standings: list[Standing]
    # Whether the best beats the second, corrected for every pair that could have been compared.
    p: float | None
    # Each entrant's mean against each opponent, for two seats.
    against: dict[tuple[str, str], float]
    is_tournament: bool


class _Place(NamedTuple):
    arm: int
    seat: int
    opponent: str
    circumstances: tuple[str, ...]


def leagues(frame: Frame) -> Iterator[League]:
    games = defaultdict(list)
    keys = [key for key in questions.game_keys(frame) if key in frame.axes.varying and key != "scenario"]
    for number, (arm, place) in enumerate(zip(frame.arms, frame.axes.places, strict=True)):
        # Melting Pot's scenarios of one substrate differ only in the opponents.
        game = wording.shortened(re.sub(r"^(meltingpot/.*)_\d+$", r"\1", place.get("scenario", arm.scenario)))
        games[", ".join([game, *(f"{key}={place[key]}" for key in keys if key in place and key != "game")])].append(
            number
        )
    episodes = members(frame.arm)
    for game, arms in games.items():
        if league := _league(frame, game, [arm for arm in arms if arm in episodes], episodes):
            yield league


def _league(frame: Frame, game: str, arms: list[int], episodes: dict[int, Ints]) -> League | None:
    lineups = {arm: [_entrant(frame, arm, seat) for seat in range(len(frame.arms[arm].players))] for arm in arms}
    is_self_play = all(len(set(lineup)) == 1 for lineup in lineups.values())
    sides = [{lineup[seat] for lineup in lineups.values() if len(lineup) == 2} for seat in (0, 1)]
    is_tournament = not is_self_play and sides[0] == sides[1] != set()
    seats = (0, 1) if is_tournament else (0 if is_self_play else questions.focal_seat(frame),)
    places: dict[str, list[_Place]] = defaultdict(list)
    for arm, lineup in lineups.items():
        for seat in (seat for seat in seats if seat < len(lineup)):
            opponent = "" if is_self_play else "+".join(lineup[:seat] + lineup[seat + 1 :])
            places[lineup[seat]].append(_Place(arm, seat, opponent, (str(seat), opponent, *_surroundings(frame, arm))))
    if len(places) < 2:
        return None
    met_by_all = set.intersection(*({place.circumstances for place in each} for each in places.values()))
    measure = questions.EMBODIED_SCORE if frame.arms[arms[0]].scenario.startswith("meltingpot/") else "payoff"
    if not met_by_all or not frame.has(measure):
        return None

    def scores(place: _Place) -> Floats:
        return frame.values(measure if is_self_play else f"{measure}.seat{place.seat}")[episodes[place.arm]]

    standings, by_draw, against = [], {}, defaultdict(list)
    for entrant, everywhere in places.items():
        shared = [place for place in everywhere if place.circumstances in met_by_all]
        played, values = np.concatenate([episodes[p.arm] for p in shared]), np.concatenate([*map(scores, shared)])
        score = mean_of_values(frame, played, values, {"agent": entrant})
        cost, tokens = (
            float(np.concatenate([frame.spent(name, p.seat)[episodes[p.arm]] for p in shared]).mean())
            for name in ("cost", "tokens")
        )
        standings += [Standing(entrant, score, cost, tokens)] * (score.mean is not None)
        by_draw[entrant] = shared, played, values
        for place in everywhere:
            against[entrant, place.opponent].append(scores(place))
    standings.sort(key=lambda standing: -(standing.score.mean or 0))
    if len(standings) < 2:
        return None
    p = _lead(frame, episodes, *(by_draw[standing.entrant] for standing in standings[:2]))
    known = {pair: (each := np.concatenate(parts))[~np.isnan(each)] for pair, parts in against.items() if pair[1]}
    return League(
        game,
        measure,
        standings,
        None if p is None else min(p * len(standings) * (len(standings) - 1) / 2, 1),
        {pair: float(each.mean()) for pair, each in known.items() if len(each)},
        is_tournament,
    )


def _lead(frame: Frame, episodes: dict[int, Ints], *rivals: tuple[list[_Place], Ints, Floats]) -> float | None:
    """The p-value of their paired difference."""
    keyed = []
    for places, played, values in rivals:
        where = (place.circumstances for place in places for _ in episodes[place.arm])
        draws = zip(where, frame.seed[played].tolist(), (frame.item * frame.is_story)[played].tolist(), strict=True)
        keyed.append(
            {draw: (value, at) for draw, value, at in zip(draws, values, played, strict=True) if value == value}
        )
    if not (both := [draw for draw in keyed[0] if draw in keyed[1]]):
        return None
    gaps = np.array([keyed[0][draw][0] - keyed[1][draw][0] for draw in both])
    return estimate(gaps, frame.units(np.array([keyed[0][draw][1] for draw in both]))[0]).p


def _entrant(frame: Frame, arm: int, seat: int) -> str:
    stored, place = frame.arms[arm], frame.axes.places[arm]
    own = (
        f"{key.removeprefix(f'seat{seat}.').removeprefix(stored.players[seat] + '.')}={place[key]}"
        for key, choice in stored.choices.items()
        if key in frame.axes.varying and any(name.startswith(f"seat{seat}.") for name in choice.decides)
    )
    name, settings = place.get(f"player{seat}", stored.players[seat]), ", ".join(own)
    return f"{name} ({settings})" if settings else name


def _surroundings(frame: Frame, arm: int) -> Iterator[str]:
    """All else that differs between arms, but the players and their settings."""
    choices, place = frame.arms[arm].choices, frame.axes.places[arm]
    for key in frame.axes.varying:
        decides = choices[key].decides if key in choices else []
        is_players = (
            key == "arm" or key.startswith("player") or any(name.startswith("seat") and "." in name for name in decides)
        )
        if key in choices and not is_players:
            yield f"{key}={place[key]}"
