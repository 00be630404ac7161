"""The games that are offered, and how a move is written in each. TextArena has no call that lists the legal moves."""

import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

_CARDS = ("A", *range(2, 11), "J", "Q", "K")
_GOODS = r"\d+ [A-Za-z]+(?:, ?\d+ [A-Za-z]+)*"
_DIRECTIONS = ("up", "down", "left", "right")


class Notation(NamedTuple):
    """How one game is played.

    Attributes:
        summary: Its line in `mindmeet list`.
        moves: From the environment, moves that may be legal. The library decides which are.
        is_complete: Whether every legal move is among them. Otherwise a move is free text, and these are samples.
        seats: The fewest, the usual and the most players.
        has_talk: Whether some turns are messages.
        is_joint: Whether the seats choose unseen, and the library then announces every choice.
        counts_turns: Whether the library calls each turn a round.
        may_stick: Whether a seat can be left with no legal move. It then loses.
        secret_kind: The kind of the messages that tell a seat a secret which is not repeated at each turn.
        objection: For free text, why a move that the library would let pass is unclear, if it is.
    """

    summary: str
    moves: Callable[[Any], Iterable[str]]
    is_complete: bool = True
    seats: tuple[int, int, int] = (2, 2, 2)
    has_talk: bool = False
    is_joint: bool = False
    counts_turns: bool = False
    may_stick: bool = False
    secret_kind: str | None = None
    objection: Callable[[Any, str], str | None] = lambda env, text: (
        "it has more than one move in brackets" if text.count("[") > 1 else None
    )


def _each(form: str, *parts: Iterable[object]) -> Iterator[str]:
    return (form.format(*values) for values in itertools.product(*parts))


def _one_of(*values: object) -> Callable[[Any], Iterable[str]]:
    return lambda env: _each("[{}]", values)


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


def _poker(env: Any) -> Iterator[str]:
    yield from _each("[{}]", ("Check", "Call", "Fold"))
    yield from _each("[{} {}]", ("Bet", "Raise"), (1, 2))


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


def _unanswered_offer(env: Any, text: str) -> str | None:
    offer, answers = env.state.game_state["current_offer"], set(re.findall(r"\[(accept|deny)\]", text.lower()))
    if len(answers) > 1:
        return "it both accepts and denies"
    offers = re.findall(rf"(?i)\[Offer:? ?{_GOODS} ?-> ?{_GOODS}\]", text)
    if len(offers) > 1 or len(offers) != text.lower().count("[offer") or ("->" in text and not offers):
        return "write at most one offer, in whole numbers, as in [Offer: 3 Sheep, 2 Ore -> 5 Brick]"
    if not offer:
        return "there is no offer to accept or deny" if answers else None
    return None if answers or "[offer" in text.lower() else "it must have [Accept], [Deny] or a new [Offer: ...]"


def _one_move_of(pattern: str, form: str) -> Callable[[Any, str], str | None]:
    """Object to a proposal of which the library would read only the start."""

    def objection(env: Any, text: str) -> str | None:
        if text.count("[") > 1:
            return "it has more than one move in brackets"
        return f"write a proposal as in {form}" if "[propose" in text.lower() and not re.search(pattern, text) else None

    return objection


def _unread_bids(env: Any, text: str) -> str | None:
    bids = re.findall(r"(?i)\[Bid\s+(?:on\s+)?(?:Item\s+)?(\d+)\s*:\s*\d+\]", text)
    if text.casefold() == "[pass]" or 0 < len(set(bids)) == text.count("["):
        return None
    return "write each bid once, as [Bid on Item 0: 50], or only [Pass] to bid on nothing"


NOTATIONS = {
    "Alquerque": Notation("Capture by jumping.", lambda env: _steps("[{} {}]", 5, _in_a_line)),
    "Battleship": Notation(
        "Sink the hidden ships.",
        lambda env: _each("[{}{}]", string.ascii_uppercase[: env.grid_size], range(env.grid_size)),
    ),
    "Breakthrough": Notation(
        "Race a pawn to the far row.", lambda env: _steps("[{}{}]", env.board_size, _as_a_pawn), may_stick=True
    ),
    "Briscola": Notation("A game of tricks.", lambda env: _each("[play {}]", range(1, 4))),
    "Checkers": Notation("Checkers.", lambda env: _each("[{} {} {} {}]", *[range(8)] * 4), may_stick=True),
    "Chess": Notation("Chess.", lambda env: (f"[{move.uci()}]" for move in env.state.game_state["board"].legal_moves)),
    "Chopsticks": Notation(
        "The finger game.",
        lambda env: [*_each("[attack {} {}]", (0, 1), (0, 1)), *_each("[split {} {}]", range(5), range(5))],
    ),
    "ColonelBlotto": Notation("Divide an army among fields.", _blotto, is_complete=False, is_joint=True),
    "ConnectFour": Notation("Four in a row.", lambda env: _each("[col {}]", range(env.num_cols))),
    "Crusade": Notation("A battle of knights.", lambda env: _steps("[{} {}]", 8, _as_a_knight)),
    "GameOfPureStrategy": Notation("Bid cards for prizes.", _one_of(*_CARDS), is_joint=True),
    "GermanWhist": Notation("A game of tricks.", lambda env: _each("[play {}]", range(1, 14))),
    "Golf": Notation("Swap cards for the lowest total.", _golf),
    "HighSociety": Notation("Bid money cards for prestige.", _one_of(*range(1, 12)), is_joint=True),
    "IndianPoker": Notation(
        "Bet on a card that only the other sees.", _poker, is_complete=False, secret_kind="GAME_MESSAGE"
    ),
    "IteratedMatchingPennies": Notation("Matching pennies.", _one_of("heads", "tails"), is_joint=True),
    "IteratedPrisonersDilemma": Notation(
        "The Prisoner's Dilemma, with talk.", _one_of("Cooperate", "Defect"), has_talk=True, is_joint=True
    ),
    "IteratedRockPaperScissors": Notation("Rock-paper-scissors.", _one_of("rock", "paper", "scissors"), is_joint=True),
    "IteratedStagHunt": Notation("The Stag Hunt, with talk.", _one_of("stag", "hare"), has_talk=True, is_joint=True),
    "IteratedTwoThirdsAverage": Notation(
        "Guess two thirds of the average.",
        lambda env: _each("[{}]", range(int(env.min_guess), int(env.max_guess) + 1)),
        is_complete=False,
        is_joint=True,
    ),
    "IteratedUltimatumGame": Notation(
        "Offer a share, or answer an offer.",
        lambda env: ["[Accept]", "[Reject]", *_each("[Offer: ${}]", range(env.pool + 1))],
        is_complete=False,
    ),
    "KuhnPoker": Notation(
        "Poker with three cards.", _one_of("check", "bet", "call", "fold"), secret_kind="GAME_MESSAGE"
    ),
    "LiarsDice": Notation("Bid on hidden dice.", _liars_dice, seats=(2, 2, 15), secret_kind="GAME_BOARD"),
    "LinesOfAction": Notation("Join your pieces.", lambda env: _steps("[{}{}]", 8, _in_a_line), may_stick=True),
    "MarketEntryGame": Notation(
        "Enter a crowded market or not, with talk.", _one_of("E", "S"), seats=(2, 4, 15), has_talk=True, is_joint=True
    ),
    "MemoryGame": Notation("Find the pairs.", _memory),
    "NewRecruit": Notation(
        "Negotiate a job on eight issues.",
        lambda env: ["[Accept]", "[Reject]", *(f"[Propose] {letter * 8}" for letter in "ABCDE")],
        is_complete=False,
        objection=_one_move_of(r"\[Propose\] ?[A-E](?: ?[A-E]){7}(?! ?[A-E]\b|\w)", "[Propose] ABCDEABC"),
    ),
    "Nim": Notation(
        "Take the last object.",
        lambda env: _each("[{} {}]", range(len(env.initial_piles)), range(1, max(env.initial_piles) + 1)),
    ),
    "Othello": Notation("Flip the most discs.", _othello),
    "PigDice": Notation("Roll or hold.", _one_of("roll", "hold")),
    "PublicGoodsGame": Notation(
        "Give to a common pot, with talk.",
        lambda env: _each("[{}]", range(env.endowment + 1)),
        seats=(2, 3, 15),
        has_talk=True,
        is_joint=True,
    ),
    "QuantumTicTacToe": Notation(
        "Tic-tac-toe with marks in two places.",
        lambda env: (f"[{first},{second}]" for first, second in itertools.combinations(range(9), 2)),
    ),
    "ReverseTicTacToe": Notation("Avoid three in a row.", _one_of(*range(9))),
    "SantoriniBaseFixed": Notation(
        "Build and climb.",
        lambda env: re.findall(r"\[\w+\]", str(env.state.game_state["valid_moves"])),
        seats=(2, 2, 3),
    ),
    "SecretMafia": Notation(
        "The village votes by day to find the mafia, who kill by night.",
        _mafia_targets,
        seats=(6, 6, 15),
        secret_kind="GAME_MESSAGE",
        has_talk=True,
    ),
    "SimpleBlindAuction": Notation(
        "Sealed bids on several items, with talk.",
        lambda env: _each("[Bid on Item {}: {}]", range(env.num_items), (1, 10, 50, 100)),
        is_complete=False,
        has_talk=True,
        objection=_unread_bids,
    ),
    "SimpleNegotiation": Notation("Trade resources.", _trades, is_complete=False, objection=_unanswered_offer),
    "SimpleTak": Notation("Join two edges.", lambda env: _each("[{}]", range(env.board_size**2))),
    "Snake": Notation("Eat and survive.", _one_of(*_DIRECTIONS), seats=(2, 2, 9)),
    "Surround": Notation("Outlast the others' trails.", _one_of(*_DIRECTIONS), seats=(2, 2, 9)),
    "Taboo": Notation(
        "Describe a word to your team, without the taboo words.",
        _one_of("word"),
        is_complete=False,
        seats=(4, 4, 14),
        secret_kind="GAME_ACTION_DESCRIPTION",
        has_talk=True,
    ),
    "ThreePlayerGOPS": Notation("Bid cards for prizes, for three.", _one_of(*_CARDS), seats=(3, 3, 3), is_joint=True),
    "ThreePlayerIPD": Notation(
        "Prisoner's Dilemmas among three, with talk.", _three_dilemmas, seats=(3, 3, 3), has_talk=True, is_joint=True
    ),
    "ThreePlayerTicTacToe": Notation(
        "Four in a row, for three.", lambda env: _each("[{}]", range(env.board_size**2)), seats=(3, 3, 3)
    ),
    "TicTacToe": Notation("Three in a row.", _one_of(*range(9))),
    "TruthAndDeception": Notation("Find the true fact by talking.", _one_of("Fact 1", "Fact 2"), has_talk=True),
    "TwoDollar": Notation(
        "Split two dollars, under secret instructions.",
        lambda env: ["[Accept]", "[Reject]", *(f"[Propose] ${quarters / 4:.2f}" for quarters in range(9))],
        is_complete=False,
        counts_turns=True,
        objection=_one_move_of(r"\[Propose\] ?\$\d+(?:\.\d\d?)?(?![.,]?\d)", "[Propose] $1.50"),
    ),
    "UltimateTicTacToe": Notation("Nine boards.", lambda env: _each("[{} {}]", range(9), range(9))),
    "WildTicTacToe": Notation("Either player places either mark.", lambda env: _each("[{} {}]", "XO", range(9))),
}
