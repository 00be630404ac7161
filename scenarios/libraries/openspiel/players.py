"""OpenSpiel's search and equilibrium players."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from actors import Action, Ask, Event, InputError, Player, Told
from scenarios.libraries.library import INSTALLED, OPENSPIEL, LibraryVersion
from scenarios.libraries.openspiel.game import OpenSpielGame
from scenarios.libraries.openspiel.loading import Position, load_game
from scenarios.libraries.openspiel.solving import CFR_ITERATIONS, MAX_STATES, cfr_policy, is_solvable

_MAX_MEGABYTES = 1000


class _OpenSpielPlayer(Player):
    _version = 1

    library_version: LibraryVersion = INSTALLED

    async def observe(self, event: Event) -> None:
        if isinstance(event, Told) and event.data:
            self._position = msgspec.msgpack.decode(event.data, type=Position)

    def resolved_settings(self) -> Mapping[str, Any]:
        return OPENSPIEL.resolved(self.library_version)


class Mcts(_OpenSpielPlayer):
    """OpenSpiel's Monte Carlo tree search with random rollouts, for its turn-taking games with nothing hidden."""

    simulations: Annotated[int, Meta(ge=2, le=1_000_000, description="Simulations for each move")] = 1000
    exploration: Annotated[float, Meta(ge=0, description="The constant of UCT")] = 2.0

    async def act(self, ask: Ask) -> Action:
        pyspiel, game = OPENSPIEL.module("pyspiel"), load_game(self.rules.data.decode())
        state = game.new_initial_state()
        for action in self._position.history or ():
            state.apply_action(action)
        rollouts, seed = pyspiel.RandomRolloutEvaluator(1, self.rng.getrandbits(31)), self.rng.getrandbits(31)
        bot = pyspiel.MCTSBot(game, rollouts, self.exploration, self.simulations, _MAX_MEGABYTES, True, seed, False)
        return self._position.names[bot.step(state)]

    def check_for_scenario(self, scenario: Any) -> None:
        kind = load_game(_game_of(scenario, "mcts")).get_type()
        if (kind.information.name, kind.dynamics.name) != ("PERFECT_INFORMATION", "SEQUENTIAL"):
            raise InputError(
                f"openspiel/mcts cannot play {kind.short_name}. It searches the true state, so it plays only games "
                "in which the seats take turns and nothing is hidden. For a small card game, use openspiel/cfr."
            )


class Cfr(_OpenSpielPlayer):
    """Draws from the average policy of OpenSpiel's CFR+, in its small zero-sum games of hidden information."""

    iterations: Annotated[int, Meta(ge=1, le=100_000, description="Iterations, run once in a process")] = CFR_ITERATIONS

    async def act(self, ask: Ask) -> Action:
        policy = cfr_policy(self.rules.data.decode(), self.iterations)
        actions, chances = zip(*policy.get_state_policy(self._position.information_state), strict=True)
        return self._position.names[self.rng.choices(actions, chances)[0]]

    def check_for_scenario(self, scenario: Any) -> None:
        text = _game_of(scenario, "cfr")
        if load_game(text).get_type().information.name != "IMPERFECT_INFORMATION" or not is_solvable(text):
            raise InputError(
                f"openspiel/cfr cannot play {text.removesuffix('()')}. "
                f"It plays two-seat zero-sum games of hidden information with at most {MAX_STATES:,} "
                "states, such as kuhn_poker and leduc_poker. Where nothing is hidden, use openspiel/mcts."
            )


def _game_of(scenario: Any, player: str) -> str:
    if not isinstance(scenario, OpenSpielGame):
        raise InputError(f"openspiel/{player} plays only OpenSpiel's games, such as openspiel/kuhn_poker.")
    return scenario.sample_briefing(0).data.decode()
