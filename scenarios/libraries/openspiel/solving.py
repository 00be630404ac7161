"""Solves the games that are small enough, once in each process, for regret and exploitability."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from actors import InputError
from scenarios.libraries.library import OPENSPIEL
from scenarios.libraries.openspiel.loading import listed_games, load_game

MAX_STATES = 20_000
CFR_ITERATIONS = 200
# From a state, a seat and each mover's action to that seat's regret.
Regret = Callable[[Any, int, Mapping[int, int]], float]
_HISTORY = re.compile(r"OpenSpiel's game was (.*), and its history (\[.*\])\.", re.S)


@cache
def is_solvable(text: str) -> bool:
    """Return whether a game is listed as small, and still is with these parameters."""
    game = load_game(text)
    kind = game.get_type()
    is_zero_sum_duel = (game.num_players(), kind.utility.name, kind.dynamics.name) == (2, "ZERO_SUM", "SEQUENTIAL")
    if not (listed_games()[kind.short_name].solvable and is_zero_sum_duel):
        return False
    is_open = kind.information.name == "PERFECT_INFORMATION"
    seen, waiting = set[object](), [game.new_initial_state()]
    while waiting and len(seen) <= MAX_STATES:
        state = waiting.pop()
        if (key := _position_key(state) if is_open else state.history_str()) not in seen:
            seen.add(key)
            waiting += map(state.child, state.legal_actions())
    return not waiting


def has_cfr_policy(text: str) -> bool:
    return load_game(text).get_type().information.name == "IMPERFECT_INFORMATION" and is_solvable(text)


def _position_key(state: Any) -> tuple[str, int]:
    return str(state), state.current_player()


@cache
def cfr_policy(text: str, iterations: int = CFR_ITERATIONS) -> Any:
    """Return the average policy of OpenSpiel's CFR+."""
    solver = OPENSPIEL.module("pyspiel").CFRPlusSolver(load_game(text))
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    return solver.tabular_average_policy()


def _decisions(state: Any, seat: int, policy: Any, reach: float = 1.0) -> Iterator[tuple[Any, float]]:
    """Yield each state in which `seat` moves, and how likely the dice and the other's `policy` make it."""
    if state.is_terminal():
        return
    if state.current_player() == seat:
        yield state, reach
        chances = [(action, 1.0) for action in state.legal_actions()]
    elif state.is_chance_node():
        chances = state.chance_outcomes()
    else:
        chances = policy.get_state_policy(state.information_state_string())
    for action, chance in chances:
        yield from _decisions(state.child(action), seat, policy, reach * chance)


@cache
def regret_table(text: str) -> Regret | None:
    """Return the function that gives regret in this game, or None if it cannot be computed."""
    information = load_game(text).get_type().information.name
    if information == "ONE_SHOT":
        return _against_actual_moves
    if not is_solvable(text):
        return None
    if information == "PERFECT_INFORMATION":
        return partial(_against_perfect_play, {})
    losses = [_losses_against_equilibrium(text, seat) for seat in (0, 1)]
    return lambda state, seat, chosen: losses[seat][state.information_state_string(seat)][chosen[seat]]


def _against_actual_moves(state: Any, seat: int, chosen: Mapping[int, int]) -> float:
    def payoff(action: int) -> float:
        moves = [action if mover == seat else move for mover, move in sorted(chosen.items())]
        return float(returns_after(state, moves)[seat])

    return max(map(payoff, state.legal_actions(seat))) - payoff(chosen[seat])


def returns_after(state: Any, moves: Sequence[int]) -> Any:
    """Return the payoffs of a one-shot game."""
    after = state.clone()
    after.apply_actions(list(moves))
    return tuple(after.returns())


def _against_perfect_play(known: dict[object, float], state: Any, seat: int, chosen: Mapping[int, int]) -> float:
    return abs(_minimax(state, known) - _minimax(state.child(chosen[seat]), known))


def _minimax(state: Any, known: dict[object, float]) -> float:
    """Return seat 0's payoff under perfect play. OpenSpiel's search would remember no position."""
    if state.is_terminal():
        return float(state.returns()[0])
    if (key := _position_key(state)) not in known:
        values = [_minimax(state.child(action), known) for action in state.legal_actions()]
        known[key] = min(values) if state.current_player() else max(values)
    return known[key]


def _losses_against_equilibrium(text: str, seat: int) -> dict[str, dict[int, float]]:
    """By information state, each action's expected loss against CFR's policy, with best play after it."""
    game, policy = load_game(text), cfr_policy(text)
    best = OPENSPIEL.module("pyspiel").TabularBestResponse(game, seat, policy)
    values: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    weights: dict[str, float] = defaultdict(float)
    for state, reach in _decisions(game.new_initial_state(), seat, policy):
        known = state.information_state_string(seat)
        weights[known] += reach
        for action in state.legal_actions():
            values[known][action] += reach * best.value_from_state(state.child(action))
    return {
        known: {action: (max(own.values()) - value) / (weights[known] or 1) for action, value in own.items()}
        for known, own in values.items()
    }


class Exploitability(NamedTuple):
    """The result of `exploitability`.

    Attributes:
        value: What a best response would win from the seat in an episode, beyond the game's value.
        coverage: The share of the seat's information states in which it was seen to move.
    """

    value: float
    coverage: float


def exploitability(episodes: Iterable[Any], seat: int) -> Exploitability:
    """Return how exploitable a seat's pooled moves are, in a small OpenSpiel game of hidden information.

    Where the seat was never seen, it is taken to move at random. That, and the noise in few moves, make
    the figure too high until there are many episodes for each information state.

    Args:
        episodes: The episodes of one arm. Those that failed are left out.
        seat: 0 or 1.

    Raises:
        InputError: The episodes are not all of one such game.

    Example:
        `exploitability(load("runs/kuhn"), seat=0).value`
    """
    played = [_recorded_history(episode) for episode in episodes if episode.status == "ok"]
    texts = {text for text, _ in played}
    if len(texts) != 1 or seat not in (0, 1):
        raise InputError("exploitability takes finished episodes of one game, and the seat 0 or 1.")
    game = load_game(text := texts.pop())
    if not has_cfr_policy(text):
        raise InputError(f"exploitability needs a small zero-sum game of hidden information, which {text} is not.")
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for _, history in played:
        state = game.new_initial_state()
        for action in history:
            if state.current_player() == seat:
                counts[state.information_state_string()][action] += 1
            state.apply_action(action)
    pyspiel, solved, policy = OPENSPIEL.module("pyspiel"), cfr_policy(text), {}
    for state, _ in _decisions(game.new_initial_state(), seat, solved):
        seen = counts.get(state.information_state_string()) or Counter(state.legal_actions())
        policy[state.information_state_string()] = [(a, seen[a] / seen.total()) for a in state.legal_actions()]
    start = game.new_initial_state()
    best = pyspiel.TabularBestResponse(game, 1 - seat, policy).value_from_state(start)
    value = pyspiel.expected_returns(start, solved, -1, True)[1 - seat]
    return Exploitability(max(best - value, 0.0), len(counts) / len(policy))


def _recorded_history(episode: Any) -> tuple[str, list[int]]:
    """Return an episode's game and all its actions, those of chance included, as OpenSpiel takes them."""
    notes = (row for row in episode.messages if row.role == "game" and not row.audience)
    if not (found := next(filter(None, (_HISTORY.fullmatch(row.text) for row in notes)), None)):
        raise InputError(f"the episode {episode.episode} is not of an OpenSpiel game.")
    return found[1], json.loads(found[2])
