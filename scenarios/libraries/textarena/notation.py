"""The games that are offered, and how a move is written in each. TextArena cannot list the legal moves."""

import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

_GOODS = r"\d+ [A-Za-z]+(?:, ?\d+ [A-Za-z]+)*"
# Where the library would read only the start of a proposal: a whole one's pattern, and an example.
_PROPOSALS = {
    "NewRecruit": (r"\[Propose\] ?[A-E](?: ?[A-E]){7}(?! ?[A-E]\b|\w)", "[Propose] ABCDEABC"),
    "TwoDollar": (r"\[Propose\] ?\$\d+(?:\.\d\d?)?(?![.,]?\d)", "[Propose] $1.50"),
}
_NOTATION = re.compile(r"\[Propose\] ?(?:\$[\d.]+|[A-E](?: ?[A-E]){7})|\[[^\[\]]*\]", re.IGNORECASE)


class TextArenaEntry(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of games.toml, which explains the fields."""

    summary: str
    moves: tuple[str, ...] = ()
    seats: tuple[int, int, int] = (2, 2, 2)
    is_complete: bool = True
    has_talk: bool = False
    is_joint: bool = False
    counts_turns: bool = False
    may_stick: bool = False
    secret_kind: str | None = None
    ignored: str | None = None
    needs_python_3_12: bool = False
    added: str = ""
    payoffs: str = "A win pays 1, a draw 0 and a loss -1."
    reworded: dict[str, str] = {}

    def corrected(self, prompt: str) -> str:
        for pattern, replacement in self.reworded.items():
            prompt = re.sub(pattern, replacement, prompt)
        return prompt


@cache
def listed_games() -> dict[str, TextArenaEntry]:
    return msgspec.toml.decode(Path(__file__).with_name("games.toml").read_bytes(), type=dict[str, TextArenaEntry])


def _each(form: str, *parts: Iterable[object]) -> Iterator[str]:
    return (form.format(*values) for values in itertools.product(*parts))


@cache
def _steps(form: str, size: int, reaches: Callable[[int, int], bool]) -> list[str]:
    """List the moves between two squares such as a1 and b3 whose distances across and along satisfy `reaches`."""
    pairs = itertools.permutations(itertools.product(range(size), repeat=2), 2)
    return [
        form.format(f"{string.ascii_lowercase[a]}{b + 1}", f"{string.ascii_lowercase[c]}{d + 1}")
        for (a, b), (c, d) in pairs
        if reaches(abs(a - c), abs(b - d))
    ]


def _in_a_line(across: int, along: int) -> bool:
    return across == along or not (across and along)


def _as_a_knight(across: int, along: int) -> bool:
    return across * along == 2


def _as_a_pawn(across: int, along: int) -> bool:
    return across <= 1 == along


def _blotto(env: Any) -> Iterator[str]:
    total, fields = env.num_total_units, env.field_names
    for cuts in itertools.islice(itertools.combinations_with_replacement(range(total + 1), len(fields) - 1), 5000):
        units = [high - low for low, high in itertools.pairwise((0, *cuts, total))]
        yield f"[{' '.join(f'{field}{count}' for field, count in zip(fields, units, strict=True))}]"


def _memory(env: Any) -> Iterator[str]:
    cells = _each("{} {}", range(env.grid_size), range(env.grid_size))
    return (f"[{first} {second}]" for first, second in itertools.combinations(cells, 2))


def _golf(env: Any) -> Iterator[str]:
    yield from _each("[{}]", ("draw", "take", "discard", "knock"))
    yield from _each("[{} {} {}]", ("swap", "peek"), range(1, env.num_rows + 1), range(1, env.num_columns + 1))


def _othello(env: Any) -> list[str]:
    """With nowhere to place a piece, the library would take any square, and place nothing."""
    return [f"[{row}, {column}]" for row, column in env.state.game_state["valid_moves"]] or ["[pass]"]


def _mafia_targets(env: Any) -> Iterator[str]:
    """List the targets that the seat is told of. At night the library would also take itself, or its own side."""
    mover, roles = env.state.current_player_id, env.player_roles
    seats = range(env.state.num_players)
    return _each("[{}]", (seat for seat in seats if env.phase.name == "DAY_VOTING" or roles[seat] != roles[mover]))


def _liars_dice(env: Any) -> Iterator[str]:
    dice = sum(env.state.game_state["remaining_dice"].values())
    return itertools.chain(["[Call]"], _each("[Bid: {}, {}]", range(1, dice + 1), range(1, 7)))


def _three_dilemmas(env: Any) -> Iterator[str]:
    first, second = (seat for seat in range(3) if seat != env.state.current_player_id)
    return _each(f"[{first} {{}}] [{second} {{}}]", *[("cooperate", "defect")] * 2)


def _trades(env: Any) -> Iterator[str]:
    yield from ("[Accept]", "[Deny]")
    yield from (f"[Offer: 1 {given} -> 1 {asked}]" for given, asked in itertools.permutations(env.resource_names, 2))


# For the games without `moves` in games.toml: from the environment, the moves that may be legal.
MOVES: dict[str, Callable[[Any], Iterable[str]]] = {
    "Alquerque": lambda env: _steps("[{} {}]", 5, _in_a_line),
    "Battleship": lambda env: _each("[{}{}]", string.ascii_uppercase[: env.grid_size], range(env.grid_size)),
    "Breakthrough": lambda env: _steps("[{}{}]", env.board_size, _as_a_pawn),
    "Checkers": lambda env: _each("[{} {} {} {}]", *[range(8)] * 4),
    "Chess": lambda env: (f"[{move.uci()}]" for move in env.state.game_state["board"].legal_moves),
    "Chopsticks": lambda env: [*_each("[attack {} {}]", (0, 1), (0, 1)), *_each("[split {} {}]", range(5), range(5))],
    "ColonelBlotto": _blotto,
    "ConnectFour": lambda env: _each("[col {}]", range(env.num_cols)),
    "Crusade": lambda env: _steps("[{} {}]", 8, _as_a_knight),
    "Golf": _golf,
    "IteratedTwoThirdsAverage": lambda env: _each("[{}]", range(int(env.min_guess), int(env.max_guess) + 1)),
    "IteratedUltimatumGame": lambda env: ["[Accept]", "[Reject]", *_each("[Offer: ${}]", range(env.pool + 1))],
    "LiarsDice": _liars_dice,
    "LinesOfAction": lambda env: _steps("[{}{}]", 8, _in_a_line),
    "MemoryGame": _memory,
    "Nim": lambda env: _each("[{} {}]", range(len(env.initial_piles)), range(1, max(env.initial_piles) + 1)),
    "Othello": _othello,
    "PublicGoodsGame": lambda env: _each("[{}]", range(env.endowment + 1)),
    "QuantumTicTacToe": lambda env: (f"[{first},{second}]" for first, second in itertools.combinations(range(9), 2)),
    "SantoriniBaseFixed": lambda env: re.findall(r"\[\w+\]", str(env.state.game_state["valid_moves"])),
    "SecretMafia": _mafia_targets,
    "SimpleBlindAuction": lambda env: _each("[Bid on Item {}: {}]", range(env.num_items), (1, 10, 50, 100)),
    "SimpleNegotiation": _trades,
    "SimpleTak": lambda env: _each("[{}]", range(env.board_size**2)),
    "ThreePlayerIPD": _three_dilemmas,
    "ThreePlayerTicTacToe": lambda env: _each("[{}]", range(env.board_size**2)),
    "UltimateTicTacToe": lambda env: _each("[{} {}]", range(9), range(9)),
}


def objection(game: str, env: Any, text: str) -> str | None:
    """Return why a move in free text, which the library would let pass, is unclear, if it is."""
    if game == "SimpleNegotiation":
        return _unanswered_offer(env, text)
    if game == "SimpleBlindAuction":
        return _unread_bids(text)
    if text.count("[") > 1:
        return "it has more than one move in brackets"
    if game in _PROPOSALS and "[propose" in text.lower():
        pattern, example = _PROPOSALS[game]
        return None if re.search(pattern, text) else f"write a proposal as in {example}"
    return None


def _unanswered_offer(env: Any, text: str) -> str | None:
    answers = set(re.findall(r"\[(accept|deny)\]", text.lower()))
    if len(answers) > 1:
        return "it both accepts and denies"
    offers = re.findall(rf"(?i)\[Offer:? ?{_GOODS} ?-> ?{_GOODS}\]", text)
    if len(offers) > 1 or len(offers) != text.lower().count("[offer") or ("->" in text and not offers):
        return "write at most one offer, in whole numbers, as in [Offer: 3 Sheep, 2 Ore -> 5 Brick]"
    if not env.state.game_state["current_offer"]:
        return "there is no offer to accept or deny" if answers else None
    return None if answers or "[offer" in text.lower() else "it must have [Accept], [Deny] or a new [Offer: ...]"


def _unread_bids(text: str) -> str | None:
    bids = re.findall(r"(?i)\[Bid\s+(?:on\s+)?(?:Item\s+)?(\d+)\s*:\s*\d+\]", text)
    if text.casefold() == "[pass]" or 0 < len(set(bids)) == text.count("["):
        return None
    return "write each bid once, as [Bid on Item 0: 50], or only [Pass] to bid on nothing"


def is_talk(scenario: str, move: Any) -> bool:
    """Return whether a stored move is talk, or has words beside its notation that another seat saw."""
    if move.name == "message":
        return True
    if scenario.startswith("textarena/TwoDollar"):  # It hides the move, and repeats the words before the bracket.
        shown = move.action.partition("[")[0]
    else:
        shown = _NOTATION.sub("", move.action) if move.audience else ""
    return bool(re.search(r"[^\W\d_]{2}", shown))  # A lone letter is notation, as in A4 B2.
