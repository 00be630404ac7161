"""Plays every listed game of the outside libraries, and replays the stored moves in the library, with only its mends.

Each game is played by `random` in 64 episodes at once, and two of those seeds are played again alone.

python -m benchmarks.catalogues [PREFIX ...] [--seeds N]
"""

import argparse
import contextlib
import io
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator

from scenarios.libraries.textarena.referee import mended_env
from simulator import Episode, Study, run
from simulator.study.loading.components import catalogues


def note_of(episode: Episode, pattern: str) -> tuple[str, ...]:
    return next(found for row in episode.messages if (found := re.fullmatch(pattern, row.text or "", re.S))).groups()


def openspiel(episode: Episode) -> list[float]:
    """Take the players' actions from the `moves` table, and only those of chance from the stored history."""
    import pyspiel

    text, history = note_of(episode, r"OpenSpiel's game was (.*), and its history (.*)\.")
    game = pyspiel.load_game(text)
    state, moves, actions = game.new_initial_state(), iter(episode.moves), json.loads(history)

    def recorded(seat: int) -> int:
        move, legal = next(moves), state.legal_actions(seat)
        assert move.seat == seat
        if numbered := re.search(r" #(\d+)$", move.action):
            return legal[int(numbered[1])]
        return next(action for action in legal if state.action_to_string(seat, action).strip() == move.action)

    while not state.is_terminal():
        if state.is_chance_node():
            state.apply_action(actions[len(state.history())])
        elif state.is_simultaneous_node():
            state.apply_actions([recorded(s) if state.legal_actions(s) else 0 for s in range(game.num_players())])
        else:
            state.apply_action(recorded(state.current_player()))
    assert next(moves, None) is None
    return state.returns()


def textarena(episode: Episode) -> list[float]:
    name, seed = note_of(episode, r"TextArena's game was (.*), and its seed (\d+)\.")
    random.seed(int(seed))
    env, is_over = mended_env(name, {}), False
    env.reset(num_players=len(episode.players), seed=int(seed))
    for move in episode.moves:
        assert not is_over and env.get_observation()[0] == move.seat
        is_over, _ = env.step(move.action)
    assert not any("attempted an invalid move" in str(text) for _, text in env.state.logs)
    assert not any(own["invalid_move"] for own in env.state.game_info.values())
    if any("has no legal move, and" in row.text for row in episode.messages):
        is_over = env.step("")[0] or env.step("")[0]
    assert is_over
    rewards, _ = env.close()
    return [rewards[seat] for seat in sorted(rewards)]


def pettingzoo(episode: Episode) -> list[float]:
    import pettingzoo

    (seed,) = note_of(episode, r"PettingZoo's seed was (\d+)\.")
    env = pettingzoo.make("aec", episode.scenario.replace("pettingzoo", "classic"))
    env.reset(seed=int(seed))
    numbers = {"rock": 0, "paper": 1, "scissors": 2, "call": 0, "raise": 1, "fold": 2, "check": 3}
    moves, totals = iter(episode.moves), dict.fromkeys(env.possible_agents, 0.0)
    for agent in env.agent_iter():
        _, reward, is_over, is_cut, _ = env.last()
        totals[agent] += reward
        action = None if is_over or is_cut else next(moves).action
        env.step(None if action is None else int(numbers.get(action, action)))
    assert next(moves, None) is None
    return list(totals.values())


REPLAYS = {replay.__name__: replay for replay in (openspiel, textarena, pettingzoo)}


def listed() -> list[str]:
    return [f"{prefix}/{name}" for prefix in REPLAYS for name in catalogues("scenario")[prefix].names()]


def problems(episode: Episode) -> Iterator[str]:
    if episode.status != "ok":
        yield f"seed {episode.seed} failed: {episode.error}"
        return
    with contextlib.redirect_stdout(io.StringIO()):
        payoffs = REPLAYS[episode.scenario.partition("/")[0]](episode)
    if payoffs != episode.payoffs:
        yield f"seed {episode.seed} paid {episode.payoffs}, and the library {payoffs}"


def prove(name: str, seeds: int, alone: int = 2) -> list[str]:
    """Return what is wrong with one game, if anything."""

    def played(chosen: range) -> list[Episode]:
        study = Study(scenario=name, players="random", seeds=chosen)
        return sorted(run(study, tempfile.mkdtemp(dir=folder), runtime="inline", progress=False), key=lambda e: e.seed)

    with tempfile.TemporaryDirectory() as folder:
        together = played(range(seeds))
        found = [problem for episode in together for problem in problems(episode)]
        for episode in together[:alone]:
            (single,) = played(range(episode.seed, episode.seed + 1))
            if (single.payoffs, single.moves, single.messages) != (episode.payoffs, episode.moves, episode.messages):
                found.append(f"seed {episode.seed} goes differently alone")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, default=64)
    arguments, wrong = parser.parse_args(), 0
    games = [name for name in listed() if name.startswith(tuple(arguments.prefixes))]
    for game in games:
        started, found = time.monotonic(), prove(game, arguments.seeds)
        wrong += bool(found)
        verdict = f"{len(found)} problems, such as: {found[0]}" if found else "same payoffs"
        print(f"{game}: {verdict} ({time.monotonic() - started:.1f} s)", flush=True)
    print(f"{len(games) - wrong} of {len(games)} games agree with their library.")
    sys.exit(bool(wrong))
