"""Ranks the agents, scoring each only on the opponents and seeds that all of them finished."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from simulator.analysis import default_comparisons, gate, ranges, wording
from simulator.analysis.frame import Frame
from simulator.analysis.intervals import Floats, Ints
from simulator.analysis.means import Mean, mean_of_sample
from simulator.analysis.samples import Sample, sample_of, stacked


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
    lead: gate.Verdict
    # Each entrant's mean against each opponent, for two seats.
    against: dict[tuple[str, str], float]
    is_tournament: bool
    # Whether the best leads the second by the same amount in every seed.
    is_steady: bool


class _Seating(NamedTuple):
    """An entrant's seat in one arm. Scores are comparable where `circumstances` are equal."""

    episodes: Ints
    seat: int
    opponent: str
    circumstances: tuple[str, ...]


class _EntrantSample(NamedTuple):
    scores: Sample
    ends: ranges.Range
    # The same number for the same opponent, seat, settings, seed and story.
    keys: Ints
    cost: Floats
    tokens: Floats


def leagues(frame: Frame) -> Iterator[League]:
    """Yield a ranking for each game in which at least two agents can be compared."""
    games = defaultdict(list)
    keys = [key for key in default_comparisons.game_keys(frame) if key in frame.axes.varying and key != "scenario"]
    for number, (arm, coords) in enumerate(zip(frame.arms, frame.axes.coordinates, strict=True)):
        game = frame.reports[number].family or wording.short_name(coords.get("scenario", arm.scenario))
        settings = [f"{key}={coords[key]}" for key in keys if key in coords and key != "game"]
        games[", ".join([game, *settings])].append(number)
    for game, arms in games.items():
        if league := _league(frame, game, [arm for arm in arms if arm in frame.episodes_of]):
            yield league


def _league(frame: Frame, game: str, arms: list[int]) -> League | None:
    lineups = {arm: [entrant_name(frame, arm, seat) for seat in range(len(frame.arms[arm].players))] for arm in arms}
    is_self_play = all(len(set(lineup)) == 1 for lineup in lineups.values())
    sides = [{lineup[seat] for lineup in lineups.values() if len(lineup) == 2} for seat in (0, 1)]
    is_tournament = not is_self_play and sides[0] == sides[1] != set()
    seats = (0, 1) if is_tournament else (0 if is_self_play else default_comparisons.focal_seat(frame),)
    seatings: dict[str, list[_Seating]] = defaultdict(list)
    for arm, lineup in lineups.items():
        for seat in (seat for seat in seats if seat < len(lineup)):
            opponent = "" if is_self_play else "+".join(lineup[:seat] + lineup[seat + 1 :])
            circumstances = (str(seat), opponent, *other_settings(frame, arm))
            seatings[lineup[seat]].append(_Seating(frame.episodes_of[arm], seat, opponent, circumstances))
    if len(seatings) < 2:
        return None
    shared = set.intersection(*({seating.circumstances for seating in each} for each in seatings.values()))
    measure = frame.reports[arms[0]].headline or "payoff"
    if not shared or not frame.has(measure if is_self_play else f"{measure}.seat{seats[0]}"):
        return None

    def scored_by(seating: _Seating) -> str:
        return measure if is_self_play else f"{measure}.seat{seating.seat}"

    played = np.concatenate([frame.episodes_of[arm] for arm in arms])
    scales = {name: ranges.scale_of(frame, name, played) for name in {scored_by(s) for s in chain(*seatings.values())}}

    def scores(seating: _Seating) -> Sample:
        return sample_of(frame, scored_by(seating), seating.episodes, scales[scored_by(seating)])

    numbers = {each: number for number, each in enumerate(sorted(shared))}
    samples, against = {}, defaultdict(list)
    for entrant, own in seatings.items():
        for seating in own:
            against[entrant, seating.opponent].append(scores(seating).values)
        own = [seating for seating in own if seating.circumstances in shared]
        samples[entrant] = _EntrantSample(
            stacked([*map(scores, own)]),
            ranges.union(scales[scored_by(seating)].possible for seating in own),
            np.concatenate([numbers[s.circumstances] * len(frame) + frame.pairing_key[s.episodes] for s in own]),
            *(np.concatenate([frame.spent(name, s.seat)[s.episodes] for s in own]) for name in ("cost", "tokens")),
        )
    # An agent must not rise by failing, or not yet playing, where it would have done badly.
    samples = {entrant: sample for entrant, sample in samples.items() if sample.scores.is_known.any()}
    completed = [sample.keys[sample.scores.is_known] for sample in samples.values()]
    if len(samples) < 2 or not len(common := reduce(np.intersect1d, completed)):
        return None
    standings = []
    for entrant, sample in samples.items():
        counted = np.isin(sample.keys, common)
        samples[entrant] = sample = sample._replace(scores=sample.scores.known_only_in(counted))
        score = mean_of_sample(frame, sample.scores, {"agent": entrant}, sample.ends)
        cost, tokens = float(sample.cost[counted].mean()), float(sample.tokens[counted].mean())
        standings.append(Standing(entrant, score, cost, tokens))
    standings.sort(key=lambda standing: -(standing.score.mean or 0))
    best, second = (samples[standing.entrant] for standing in standings[:2])
    _, at, other_at = np.intersect1d(best.keys, second.keys, return_indices=True)
    gaps = best.scores.rows(at).minus(second.scores.rows(other_at))
    lead = gate.weigh(frame, gaps)
    p = None if lead.p is None else min(lead.p * len(standings) * (len(standings) - 1) / 2, 1)
    means_against = {}
    for (entrant, opponent), parts in against.items():
        values = np.concatenate(parts)
        if opponent and len(known := values[~np.isnan(values)]):
            means_against[entrant, opponent] = float(known.mean())
    is_steady = len(np.unique(frame.seed[gaps.episodes])) > 1 and np.nanmin(gaps.least) == np.nanmax(gaps.most)
    return League(game, measure, standings, gate.verdict(lead, p, 0), means_against, is_tournament, bool(is_steady))


def entrant_name(frame: Frame, arm: int, seat: int) -> str:
    """Name the agent in a seat, with those of its settings that vary."""
    stored, coords = frame.arms[arm], frame.axes.coordinates[arm]
    own = (
        f"{key.removeprefix(f'seat{seat}.').removeprefix(stored.players[seat] + '.')}={coords[key]}"
        for key, choice in stored.choices.items()
        if key in frame.axes.varying and any(name.startswith(f"seat{seat}.") for name in choice.decides)
    )
    name, settings = coords.get(f"player{seat}", stored.players[seat]), ", ".join(own)
    return f"{name} ({settings})" if settings else name


def other_settings(frame: Frame, arm: int) -> Iterator[str]:
    """Yield the arm's varying settings, except the players and their settings."""
    choices, coords = frame.arms[arm].choices, frame.axes.coordinates[arm]
    for key in frame.axes.varying:
        decides = choices[key].decides if key in choices else []
        sets_a_seat = any(name.startswith("seat") and "." in name for name in decides)
        if key in choices and not (key == "arm" or key.startswith("player") or sets_a_seat):
            yield f"{key}={coords[key]}"
