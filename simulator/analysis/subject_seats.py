"""Who counts as a subject, and under which names, when logs and our own runs are loaded together.

In our runs, the subjects are the seats with a model or, where there is none, all seats.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from actors.base.errors import InputError
from simulator.analysis.frame import Flags, Frame
from simulator.analysis.reading.games import StageGame, stage_game

# A condition's number, a seat, its agent and its opponent.
_Seating = tuple[int, int, str | None, str | None]


def games_of(frame: Frame) -> list[StageGame]:
    """Return each condition's game. Its `rounds` is the length of its matches, unless chance ended them."""
    rounds = frame.read("rounds", ["episode"])
    lengths, games = frame.per_episode(rounds, np.ones(len(rounds)), total=True), []
    for number, arm in enumerate(frame.conditions):
        if not (game := stage_game(arm)):
            raise InputError(f"{arm.scenario} is no matrix game, so it cannot be compared with imported play.")
        own = np.unique(lengths[frame.ok & (frame.condition == number)])
        length = game.rounds or (int(own[0]) if len(own) == 1 else None)
        games.append(game._replace(rounds=length if game.continuation is None else None))
    return games


def subject_seats(frame: Frame, games: list[StageGame]) -> pa.Table:
    """Return the rows of `subjects` that count, with `condition` and `agent` named across all the folders."""
    seats = frame.data.subjects
    with_model = _seats_with_models(frame)
    is_subject = with_model | ~with_model.any(axis=1, keepdims=True)
    seats = seats.filter(is_subject[frame.condition[frame.episode_of(seats)], seats["seat"].to_numpy()])
    numbers = frame.condition[frame.episode_of(seats)].tolist()
    conditions = _condition_names(frame, games, dict(zip(numbers, seats["condition"].to_pylist(), strict=True)))
    rows = list(zip(numbers, *(seats[name].to_pylist() for name in ("seat", "agent", "opponent")), strict=True))
    agents = _agent_names(frame, set(rows), conditions)
    named = {"condition": [conditions[number] for number in numbers], "agent": [agents[row] for row in rows]}
    for name, texts in named.items():
        seats = seats.set_column(seats.column_names.index(name), name, pa.array(texts, pa.string()))
    return seats


def has_model(frame: Frame, seats: pa.Table) -> Flags:
    """Mark the rows, each with an `episode` and a `seat`, in which a model or a person was asked for the moves."""
    marked: Flags = _seats_with_models(frame)[frame.condition[frame.episode_of(seats)], seats["seat"].to_numpy()]
    return marked


def _seats_with_models(frame: Frame) -> Flags:
    return np.array([[f"seat{seat}.model" in arm.settings for seat in (0, 1)] for arm in frame.conditions])


def _condition_names(frame: Frame, games: list[StageGame], logged: dict[int, str | None]) -> list[str]:
    """Name the conditions so that one name is one game. Our arms take the name of the logs' only one of their game."""
    names = [logged.get(number) or arm.name for number, arm in enumerate(frame.conditions)]
    game_of, named = dict[str, StageGame](), defaultdict(set)
    for number in (number for number in logged if frame.conditions[number].is_imported):
        if game_of.setdefault(names[number], games[number]) != games[number]:
            names[number] += f" ({_folder_of(frame, number)})"
        named[games[number]].add(names[number])
    return [
        min(named[game]) if len(named[game]) == 1 and not arm.is_imported else name
        for name, arm, game in zip(names, frame.conditions, games, strict=True)
    ]


def _agent_names(frame: Frame, rows: set[_Seating], conditions: list[str]) -> dict[_Seating, str]:
    """Name each agent so that no two logs, and no two of our arms, are pooled under one name."""
    names, sources = {}, defaultdict(set)
    for row in rows:
        number, seat, agent, opponent = row
        player = frame.conditions[number].players[seat]
        is_plain = frame.conditions[number].is_imported or player in (agent, "llm")
        names[row] = (agent or player) if is_plain else f"{player} on {agent}"
        sources[names[row], conditions[number], opponent].add(frame.conditions[number].name)
    for row, name in names.items():
        if len(sources[name, conditions[row[0]], row[3]]) > 1:
            arm = frame.conditions[row[0]]
            names[row] = f"{name} ({_folder_of(frame, row[0]) if arm.is_imported else arm.name})"
    return names


def _folder_of(frame: Frame, condition: int) -> str:
    return list(frame.data.episodes_by_folder)[int(frame.folder[frame.condition == condition][0])].name
