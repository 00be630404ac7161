"""Turns the finished episodes of a run folder into recordings, one for each set of actions."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actors.base.errors import InputError, describe_unknown
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.library import MAX_MOVES
from actors.minds.strategies.recording import UNKNOWN, Recording
from simulator.analysis.frame import Flags, Frame, Ints, floats, group_positions
from simulator.analysis.reading.games import StageGame, stage_game
from simulator.store.log_tables import VARIES

_FOLDS = 5
_COLUMNS = ["episode", "round", "seat", "action", "intended", "perceived", "valid", "delegated", "amount", "payoff"]
_NEEDS = (
    f"a repeated game of two seats, in which each makes one move a round, from a list of 2 to {MAX_MOVES} named actions"
)


class RecordedPlay(NamedTuple):
    """The subjects who had the same actions, against opponents who had the same."""

    recording: Recording
    # A row for each match of a subject: `episode`, `seat`, `subject`, `session`, `fold`, `group` and `published_group`.
    seats: pa.Table
    # For each round of the recording, its row in `seats`.
    seat_of: Ints

    @property
    def folds(self) -> Ints:
        """The fold of each round of the recording."""
        return numbered(self.seats["fold"])[self.seat_of]


class _Moves(NamedTuple):
    """Both seats' moves, sorted by episode, round and seat. Actions are numbers in `names`, or UNKNOWN."""

    names: list[str]
    episode: Ints
    round: Ints
    seat: Ints
    chosen: Ints
    played: Ints
    seen: Ints
    is_number: Flags
    payoff: Any


def recorded_play(frame: Frame, by: str | None) -> tuple[list[RecordedPlay], list[str]]:
    """Return the recordings, and sentences on what was left out of them."""
    if not frame.ok.any():
        raise InputError(f"{frame.data.folder} holds no finished episode yet.")
    seats, notes = _seats(frame, by)
    moves = _read_moves(frame)
    games: dict[tuple[int, int], RuleGame] = {}
    for condition, rows in group_positions(frame.condition[moves.episode]).items():
        if game := _game(frame, condition, moves, rows):
            games |= {(condition, seat): _from_seat(game, seat) for seat in (0, 1)}
    episode, seat = frame.episode_of(seats), seats["seat"].to_numpy()
    kinds: dict[tuple[Any, ...], list[int]] = {}
    for row, key in enumerate(zip(frame.condition[episode].tolist(), seat.tolist(), strict=True)):
        if frame.ok[episode[row]] and (seen := games.get(key)):
            kinds.setdefault((seen.theirs, seen.mine), []).append(row)
    if not kinds:
        raise InputError(f"explain needs {_NEEDS}, and {frame.conditions[0].scenario} is not one.")
    plays = [_recorded(frame, seats.take(rows), games, moves) for rows in kinds.values()]
    if not (plays := [play for play in plays if (play.recording.action != UNKNOWN).any()]):
        raise InputError("no player in this folder made a choice of its own, so there is nothing to explain.")
    groups = [name for play in plays for name in pc.unique(play.seats["group"]).to_pylist()]
    if len(set(groups)) < len(groups):
        plays = list(map(_with_actions_in_groups, plays))
    if other := int((frame.ok & ~np.isin(frame.condition, [condition for condition, _ in games])).sum()):
        notes.append(f"{other:,} of the episodes are left out, since they are not of {_NEEDS}.")
    if failed := int((~frame.ok).sum()):
        notes.append(f"{failed:,} of the {len(frame):,} episodes failed, and are left out.")
    if not_own := sum(int((play.recording.action == UNKNOWN).sum()) for play in plays):
        notes.append(f"{not_own:,} of the moves are not scored: missed, left out, or not the player's own choice.")
    return plays, notes


def _with_actions_in_groups(play: RecordedPlay) -> RecordedPlay:
    """Games with different actions have different strategies, so a group that spans some is split."""
    seats, actions = play.seats, play.recording.games[0].moves_in_words
    for name in ("group", "published_group"):
        named = pc.binary_join_element_wise(seats[name], f"({actions})", " ")
        seats = seats.drop_columns(name).append_column(name, named)
    return play._replace(seats=seats)


def numbered(column: pa.ChunkedArray) -> Ints:
    """Number a column's values in the order in which they first appear."""
    numbers: Ints = pc.index_in(column, pc.unique(column)).to_numpy().astype(np.int64)
    return numbers


def _seats(frame: Frame, by: str | None) -> tuple[pa.Table, list[str]]:
    logged, published = frame.data.logged_subjects, frame.data.subjects
    folds, notes = _folds(logged, frame.data.is_imported)
    groups = {"group": _groups(frame, logged, by), "published_group": _groups(frame, published, by)}
    kept = {name: logged[name] for name in ("episode", "seat", "subject", "session", "match_order")}
    return pa.table(kept | groups | {"fold": folds}), notes


def _groups(frame: Frame, subjects: pa.Table, by: str | None) -> list[str]:
    """Return each seat's group. Our own runs are never pooled across an edit, nor by default across arms or seats."""
    columns = [name for name in subjects.column_names if name not in ("episode", "match_order")]
    at, seats = frame.episode_of(subjects), subjects["seat"].to_pylist()
    if frame.data.is_imported:
        if by is None:
            return ["all"] * len(subjects)
        if by not in columns:
            raise InputError(describe_unknown("column", by, columns, list_all=True))
        values = subjects[by].cast(pa.string()).fill_null("(blank)").to_pylist()
        if VARIES in values:
            raise InputError(f"{by} changes within a match, and a strategy lasts a whole match. Group by another.")
        return list(values)
    players = frame.episodes["players"].take(at).to_pylist()
    own: list[Any] = [names[seat] for names, seat in zip(players, seats, strict=True)]
    if by is None:
        arms = [f"{arm}: " if len(frame.arms) > 1 else "" for arm in subjects["condition"].to_pylist()]
        return [f"{arm}{player} in seat {seat}" for arm, player, seat in zip(arms, own, seats, strict=True)]
    column = {"arm": "condition"}.get(by, by)
    is_of_seat = by == "player" or column in columns
    group, labels = frame.groups([] if is_of_seat else [by])
    if not is_of_seat:
        own = [labels[number][by] for number in group[at]]
    elif by != "player":
        own = subjects[column].to_pylist()
    edits = [f", edited {label['edited']}" if "edited" in label else "" for label in labels]
    return [f"{'(blank)' if name is None else name}{edits[each]}" for name, each in zip(own, group[at], strict=True)]


def _folds(subjects: pa.Table, is_imported: bool) -> tuple[Any, list[str]]:
    """Return each seat's fold: the log's, or else one of five even ones. One of our episodes is in one fold."""
    notes = []
    if "fold" in subjects.column_names:
        given, pairs = subjects["fold"], subjects.group_by(["subject", "fold"]).aggregate([])
        is_by_subject = len(pairs) == len(pc.unique(subjects["subject"])) and not given.null_count
        if is_by_subject and len(folds := pc.unique(given).to_pylist()) > 1 and VARIES not in folds:
            return given, []
        notes.append("The column fold does not put each subject in one of several folds, so five were made instead.")
    keys = subjects["subject" if is_imported else "episode"].to_pylist()
    shuffled = sorted(set(keys), key=lambda key: hashlib.sha256(key.encode()).digest())
    fold_of = {key: str(place % _FOLDS) for place, key in enumerate(shuffled)}
    return [fold_of[key] for key in keys], notes


def _read_moves(frame: Frame) -> _Moves:
    rows = frame.read("moves", _COLUMNS)
    episode = frame.episode_of(rows)
    order = np.lexsort((rows["seat"].to_numpy(), rows["round"].to_numpy(), episode))
    order = order[frame.ok[episode[order]]]
    rows = rows.take(order)
    # Only a log can lack a choice. Our earliest format stored none apart from the move.
    chosen = rows["intended"] if frame.data.is_imported else pc.coalesce(rows["intended"], rows["action"])
    is_own = pc.and_(rows["valid"].fill_null(True), pc.invert(rows["delegated"].fill_null(False)))
    columns = [pc.if_else(is_own, chosen, None), rows["action"], pc.coalesce(rows["perceived"], rows["action"])]
    names = pc.unique(pa.chunked_array([part for column in columns for part in column.chunks], "string")).drop_null()
    actions = (pc.index_in(column, names).fill_null(UNKNOWN).to_numpy() for column in columns)
    places = (episode[order], rows["round"].to_numpy(), rows["seat"].to_numpy())
    is_number = rows["amount"].is_valid().to_numpy()
    return _Moves(names.to_pylist(), *places, *actions, is_number, floats(rows["payoff"]))  # type: ignore[call-arg]


def _game(frame: Frame, condition: int, moves: _Moves, rows: Ints) -> StageGame | None:
    """Return the game of an arm's moves, or None unless a strategy can play it."""
    arm, firsts, seconds = frame.conditions[condition], rows[::2], rows[1::2]
    if len(arm.players) != 2 or len(firsts) != len(seconds) or (moves.seat[rows] != np.arange(len(rows)) % 2).any():
        return None
    episode = moves.episode[firsts]
    rounds = np.arange(len(episode)) - np.searchsorted(episode, episode)
    if (moves.round[firsts] != rounds).any() or (moves.round[seconds] != rounds).any():
        return None
    made = [np.unique([moves.played[each], moves.chosen[each], moves.seen[each]]) for each in (firsts, seconds)]
    names = [{moves.names[move] for move in each if move != UNKNOWN} for each in made]
    game = stage_game(arm)
    if not (game and all(own <= set(listed) for own, listed in zip(names, game.actions, strict=True))):
        if moves.is_number[rows].any() or not rounds.any():
            return None
        game = _game_as_played(moves, firsts, seconds, _actions_as_played(frame, int(episode[0]), names))
    return game if game and all(2 <= len(actions) <= MAX_MOVES for actions in game.actions) else None


def _actions_as_played(frame: Frame, episode: int, made: Sequence[set[str]]) -> list[tuple[str, ...]]:
    """Return each seat's actions: those that have labels, or else those that were made, by either seat if alike."""
    labelled = [tuple(dict(labels or ())) for labels in frame.episodes["labels"][episode].as_py() or ()]
    if len(labelled) == 2 and all(own <= set(listed) for own, listed in zip(made, labelled, strict=True)):
        return labelled
    are_alike = made[0] & made[1] or min(map(len, made)) < 2
    return [tuple(sorted(made[0] | made[1] if are_alike else own)) for own in made]


def _game_as_played(moves: _Moves, firsts: Ints, seconds: Ints, actions: Sequence[tuple[str, ...]]) -> StageGame:
    """Read a game from its moves, since its code is not run. It has payoffs if every cell always paid the same."""
    played = [moves.played[firsts], moves.played[seconds], moves.payoff[firsts], moves.payoff[seconds]]
    seen = np.unique(np.column_stack(played), axis=0)
    cells = {(moves.names[int(a)], moves.names[int(b)]): (first, second) for a, b, first, second in seen.tolist()}
    is_matrix = len(cells) == len(seen) == len(actions[0]) * len(actions[1]) and not np.isnan(seen).any()
    payoffs = tuple(tuple(cells[a, b] for b in actions[1]) for a in actions[0]) if is_matrix else ()
    lengths = np.unique(np.unique(moves.episode[firsts], return_counts=True)[1])
    return StageGame((actions[0], actions[1]), payoffs, int(lengths[0]) if len(lengths) == 1 else None, None, 0)


def _from_seat(game: StageGame, seat: int) -> RuleGame:
    """Return the game with the subject in this seat as "theirs"."""
    transposed = tuple(tuple((second, first) for first, second in line) for line in zip(*game.payoffs, strict=True))
    payoffs = game.payoffs if seat else transposed
    rounds = game.rounds if game.continuation is None else None
    mine, theirs = game.actions[1 - seat], game.actions[seat]
    return RuleGame(mine, theirs, payoffs, rounds=rounds, continuation=game.continuation, noise=game.noise)


def _recorded(frame: Frame, seats: pa.Table, games: dict[tuple[int, int], RuleGame], moves: _Moves) -> RecordedPlay:
    seats = seats.take(np.lexsort((seats["match_order"].to_numpy(), numbered(seats["subject"]))))
    episode, seat = frame.episode_of(seats), seats["seat"].to_numpy()
    start, end = (np.searchsorted(moves.episode, episode, side) for side in ("left", "right"))
    seat_of = np.repeat(np.arange(len(seats)), (end - start) // 2)
    number = np.arange(len(seat_of)) - np.searchsorted(seat_of, seat_of)
    own = start[seat_of] + 2 * number + seat[seat_of]
    other = own + 1 - 2 * seat[seat_of]
    keys = list(zip(frame.condition[episode].tolist(), seat.tolist(), strict=True))
    games = {key: games[key] for key in keys}
    if not all(game.payoffs for game in games.values()):  # One rule must make sense in them all.
        games = {key: game._replace(payoffs=()) for key, game in games.items()}
    # Conditions may differ in more than their game, as in their wording, so each gets a prior of its own.
    places: dict[tuple[int, RuleGame], int] = {}
    game_of = {key: places.setdefault((key[0], game), len(places)) for key, game in games.items()}
    distinct = [game for _, game in places]
    theirs, mine = (np.array(list(_places(moves.names, each))) for each in (distinct[0].theirs, distinct[0].mine))
    recording = Recording(
        distinct,
        game=np.array([game_of[key] for key in keys])[seat_of],
        subject=np.unique(numbered(seats["subject"])[seat_of], return_inverse=True)[1],
        round=number,
        action=theirs[moves.chosen[own]],
        other_action=mine[moves.seen[other]],
        played=theirs[moves.played[own]],
    )
    return RecordedPlay(recording, seats, seat_of)


def _places(names: Sequence[str], actions: Sequence[str]) -> Iterator[int]:
    """Yield each name's place among the actions, and last, which UNKNOWN indexes, UNKNOWN."""
    yield from (actions.index(name) if name in actions else UNKNOWN for name in names)
    yield UNKNOWN
