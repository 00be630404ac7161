"""One TextArena environment, with its own random state, which can try a move without making it."""

import contextlib
import io
import itertools
import pickle
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from actors import AnswerError
from scenarios.libraries.library import TEXTARENA, global_random
from scenarios.libraries.textarena.mends import MENDS, mended_class
from scenarios.libraries.textarena.notation import MOVES, listed_games


class GameMessage(NamedTuple):
    # None for the game itself.
    sender: int | None
    text: str
    kind: str

    def echoes(self, seat: int | None) -> bool:
        return self.kind == "PLAYER_ACTION" and self.sender == seat


class Referee:
    """`rng` becomes this environment's state of the module `random`, which TextArena draws from."""

    def __init__(self, name: str, parameters: Mapping[str, Any], seats: int, seed: int, rng: random.Random) -> None:
        self._game = name.partition("-v0")[0]
        self._rng = rng
        rng.seed(seed)
        with _isolated(rng):
            self.env = mended_env(name, parameters)
            self.env.reset(num_players=seats, seed=seed)
        self.is_over = False
        # What the last move made the library send to everyone. Two seats' secrets can be alike by chance.
        self.broadcasts: set[str] = set()

    @property
    def mover(self) -> int:
        return int(self.env.state.current_player_id)

    def new_messages(self) -> list[list[GameMessage]]:
        """Take what the library has for each seat since the last call."""
        return _take_messages(self.env)

    def step(self, move: str) -> None:
        state, self.broadcasts = self.env.state, set()
        send = state.add_observation

        def noted(message: object, observation_type: object, from_id: int = -1, to_id: int = -1) -> None:
            if to_id == -1:
                self.broadcasts.add(_as_text(message))
            send(message, observation_type, from_id, to_id)

        state.add_observation = noted
        with _isolated(self._rng):
            self.is_over, _ = self.env.step(move)
        del state.add_observation

    def forfeit(self) -> None:
        """End a game of two in which the mover has no legal move, which the library does not notice."""
        self.env.state.set_winner(1 - self.mover, f"Player {self.mover} has no legal move.")
        self.is_over = True

    def candidates(self) -> Iterable[str]:
        """Return the moves that may be legal."""
        return listed_games()[self._game].moves or MOVES[self._game](self.env)

    def legal(self, moves: Iterable[str]) -> Iterator[str]:
        """Yield those of the moves that the library accepts."""
        snapshot, waiting = self._snapshot(), iter(moves)
        while True:
            # A refusal leaves the position as it was, so one copy serves until a move is accepted.
            with _trial(snapshot) as copy:
                accepted = next((move for move in waiting if _refusal(copy, move) is None), None)
            if accepted is None:
                return
            yield accepted

    def try_move(self, move: str) -> list[list[GameMessage]]:
        """Return what each seat would be sent after a move, or raise AnswerError with the library's reason."""
        with _trial(self._snapshot()) as copy:
            if (reason := _refusal(copy, move)) is not None:
                raise AnswerError(reason)
        return _take_messages(copy)

    def rewards(self) -> tuple[list[float], str]:
        rewards, details = self.env.close()
        return [rewards[seat] for seat in range(self.env.state.num_players)], str(details[0].get("reason", ""))

    def _snapshot(self) -> bytes:
        self.env.state.logs.clear()  # It only grows, and would be copied each time.
        return pickle.dumps(self.env)


def mended_env(name: str, parameters: Mapping[str, Any]) -> Any:
    env = TEXTARENA.module("textarena").make(f"{name}-raw", **parameters)
    if (game := name.partition("-v0")[0]) not in MENDS:
        return env
    mended: Any = object.__new__(mended_class(game, env.__class__))
    vars(mended).update(vars(env))
    return mended


class _Refusal(BaseException):
    """Not an Exception, since some games catch those around their own checks."""


def _refuse(reason: object = "it is not valid", *_: object, **__: object) -> NoReturn:
    raise _Refusal(reason)


@contextlib.contextmanager
def _trial(snapshot: bytes) -> Iterator[Any]:
    copy = pickle.loads(snapshot)
    copy.state.set_invalid_move = _refuse
    with _isolated(random.Random(0)):
        yield copy


def _refusal(copy: Any, move: str) -> str | None:
    """Make a move in a trial's copy of the game, or return why the library refuses it."""
    try:
        copy.step(move)
    except _Refusal as refusal:
        return str(refusal)
    return None


@contextlib.contextmanager
def _isolated(rng: random.Random) -> Iterator[None]:
    with global_random(rng), contextlib.redirect_stdout(io.StringIO()):  # Some games print.
        yield


def _take_messages(env: Any) -> list[list[GameMessage]]:
    mover, own = env.get_observation()  # Some games add the clock here.
    queues = env.state.observations | {mover: own}
    env.state.observations = {seat: [] for seat in queues}
    return [list(itertools.starmap(_message, queues[seat])) for seat in sorted(queues)]


def _message(sender: int, text: object, kind: Any) -> GameMessage:
    return GameMessage(None if sender < 0 else sender, _as_text(text), kind.name)


def _as_text(message: object) -> str:
    return str(message).strip("\n").rstrip()
