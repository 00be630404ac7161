"""OpenSpiel's search and equilibrium players, and its bots of the RoShamBo Programming Competition."""

import ctypes
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from actors import Action, Ask, Event, InputError, Player, Told
from actors.minds.move_inference import listed_actions
from scenarios.libraries.library import OPENSPIEL, FromLibrary, LibraryCatalogue
from scenarios.libraries.openspiel.game import OpenSpielGame
from scenarios.libraries.openspiel.loading import Position, load_game
from scenarios.libraries.openspiel.solving import CFR_ITERATIONS, MAX_STATES, cfr_policy, has_cfr_policy

_MAX_MEGABYTES = 1000
THROWS = ("rock", "paper", "scissors")
# Some RoShamBo bots keep the history in arrays of this length.
MAX_ROUNDS = 1000


class _OpenSpielPlayer(FromLibrary, Player):
    _version = 1
    _library = OPENSPIEL

    async def observe(self, event: Event) -> None:
        if isinstance(event, Told) and event.data:
            self._position = msgspec.msgpack.decode(event.data, type=Position)


class Mcts(_OpenSpielPlayer):
    """OpenSpiel's Monte Carlo tree search with random rollouts, for its turn-taking games with nothing hidden."""

    simulations: Annotated[int, Meta(ge=2, le=1_000_000, description="Simulations for each move")] = 1000
    exploration: Annotated[float, Meta(ge=0, description="How much the search favours little-tried moves (UCT)")] = 2.0

    async def act(self, ask: Ask) -> Action:
        pyspiel, game = OPENSPIEL.module("pyspiel"), load_game(self.rules.data.decode())
        state = game.new_initial_state()
        for action in self._position.history or ():
            state.apply_action(action)
        rollouts = pyspiel.RandomRolloutEvaluator(1, self.rng.getrandbits(31))
        seed = self.rng.getrandbits(31)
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

    iterations: Annotated[int, Meta(ge=1, le=100_000, description="Iterations of CFR+ before play")] = CFR_ITERATIONS

    async def act(self, ask: Ask) -> Action:
        policy = cfr_policy(self.rules.data.decode(), self.iterations)
        actions, chances = zip(*policy.get_state_policy(self._position.information_state), strict=True)
        return self._position.names[self.rng.choices(actions, chances)[0]]

    def check_for_scenario(self, scenario: Any) -> None:
        text = _game_of(scenario, "cfr")
        if not has_cfr_policy(text):
            raise InputError(
                f"openspiel/cfr cannot play {text.removesuffix('()')}. "
                f"It plays two-seat zero-sum games of hidden information with at most {MAX_STATES:,} "
                "states, such as kuhn_poker and leduc_poker. Where nothing is hidden, use openspiel/mcts."
            )


def _game_of(scenario: Any, player: str) -> str:
    if not isinstance(scenario, OpenSpielGame):
        raise InputError(f"openspiel/{player} plays only OpenSpiel's games, such as openspiel/kuhn_poker.")
    return scenario.sample_briefing(0).data.decode()


class RoshamboPlayer(FromLibrary, Player):
    _version = 1
    _library = OPENSPIEL
    _bot: ClassVar[str]

    async def start(self) -> None:
        game = load_game(f"repeated_game(stage_game=matrix_rps(),num_repetitions={MAX_ROUNDS})")
        self._state, self._rounds = game.new_initial_state(), 0
        self._seed_c_library()
        self._own = OPENSPIEL.module("pyspiel").make_roshambo_bot(0, self._bot, MAX_ROUNDS)

    async def act(self, ask: Ask) -> Action:
        view = self.view(ask)
        for moves in zip(view.mine[self._rounds :], view.theirs[self._rounds :], strict=False):
            self._state.apply_actions([THROWS.index(str(move).lower()) for move in moves])
            self._rounds += 1
        self._seed_c_library()
        throw = THROWS[self._own.step(self._state)]
        return next(action for action in view.actions if str(action).lower() == throw)

    def _seed_c_library(self) -> None:
        """The bots share C's one generator, so it is seeded from this seat's stream at every call."""
        _c_library().srandom(self.rng.getrandbits(31))

    def check_for_scenario(self, scenario: Any) -> None:
        rules = scenario.sample_briefing(0)
        actions = [{str(action).lower() for action in listed_actions(spec)} for spec in rules.specs]
        if rules.seats != 2 or actions != [set(THROWS)] * 2 or not rules.rounds or rules.rounds > MAX_ROUNDS:
            raise InputError(f"{type(self).__name__} plays only rock-paper-scissors, of at most {MAX_ROUNDS:,} rounds.")


class RoshamboPlayers(LibraryCatalogue):
    """The 43 bots of the RoShamBo competition, for rock-paper-scissors."""

    prefix = "roshambo"

    def names(self) -> Mapping[str, str]:
        return dict.fromkeys(sorted(OPENSPIEL.module("pyspiel").roshambo_bot_names()), "")

    def new_class(self, name: str) -> type:
        return self.subclass(name, RoshamboPlayer, f"The RoShamBo competition's {name}.", _bot=name)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
