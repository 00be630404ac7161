"""Plays one of OpenSpiel's games."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from actors import Choice, InputError, Rules, render
from scenarios import ReportSpec, Table
from scenarios.framework.report_spec import payoff_ranges
from scenarios.libraries.game import LibraryGame, Rounds, legal_choice
from scenarios.libraries.library import OPENSPIEL
from scenarios.libraries.openspiel import views
from scenarios.libraries.openspiel.loading import Position, game_string, listed_games, load_game, parameters_of
from scenarios.libraries.openspiel.regret import regret_table

_MAX_CELLS_SHOWN = 16


class OpenSpielGame(LibraryGame):
    _library = OPENSPIEL
    _name: ClassVar[str]
    # The names of the parameters for the number of players and for the seed, where it has them.
    _players_parameter: ClassVar[str | None] = None
    _seed_parameter: ClassVar[str | None] = None

    regret: Annotated[bool, Meta(description="Record each seat's regret, if the game is small enough to solve")] = True

    def check(self) -> None:
        for name, fault in listed_games()[self._name].refused.items():
            if (value := getattr(self, name)) in fault.values:
                raise InputError(f"{name}={value} is not offered, because OpenSpiel {fault.because}.")
        game = load_game(self._game_string)
        if game.num_players() != self.seats:
            raise InputError(f"with these settings it has {game.num_players()} players, not {self.seats}.")

    def setup(self) -> None:
        OPENSPIEL.check_version(self.library_version)
        self._game = load_game(self._game_string)
        # Such a game draws its own chance, and keeps the generator in the game object.
        if self._seed_parameter and self._game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC":
            seed = {self._seed_parameter: self.rng("chance").randrange(1, 2**31)}
            self._game = OPENSPIEL.module("pyspiel").load_game(self._name, self._game.get_parameters() | seed)
        self._is_open = self._game.get_type().information.name != "IMPERFECT_INFORMATION"

    def rules(self, seat: int) -> str:
        sides = listed_games()[self._name].sides
        return self._describe(is_player=True) + (f"\nYou are {sides[seat]}." if seat < len(sides) else "")

    def public_rules(self) -> str:
        return self._describe(is_player=False)

    def briefing(self, seat: int | None) -> Rules:
        """Return the rules. A one-shot game of two seats also gives its matrix, as our own matrix games do."""
        rules = msgspec.structs.replace(super().briefing(seat), data=self._game_string.encode())
        if not self._is_one_shot or self.seats != 2:
            return rules
        state = self._game.new_initial_state()
        rows, columns = state.legal_actions(0), state.legal_actions(1)
        payoffs = tuple(tuple(_returns_after(state, (row, column)) for column in columns) for row in rows)
        specs = (choice_of(state, 0), choice_of(state, 1))
        return msgspec.structs.replace(rules, rounds=1, specs=specs, payoffs=payoffs)

    async def play(self, table: Table) -> str:
        state = self._state = self._game.new_initial_state()
        self._seen: dict[int, str] = {}
        self._regrets = [0.0] * self.seats
        self._regret_table = regret_table(self._game_string) if self.regret else None
        rounds = Rounds(self, table, lambda: self._show_everyone(table))
        while not state.is_terminal():
            if state.is_chance_node():
                outcomes, chances = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(self.rng("chance").choices(outcomes, chances)[0])
                continue
            is_joint = state.is_simultaneous_node()
            movers = [s for s in range(self.seats) if state.legal_actions(s)] if is_joint else [state.current_player()]
            await rounds.before_turn(movers, starts_round=True if is_joint else None)
            await self._play_turn(table, movers)
        table.note(f"OpenSpiel's game was {self._game}, and its history {state.history()}.")
        await rounds.finish(state.returns())
        for seat, regret in enumerate(self._regrets if self._regret_table else ()):
            table.record("regret", regret, seat=seat)
        return "OpenSpiel ended the game."

    def __report__(self) -> ReportSpec:
        game = load_game(self._game_string)
        # Other games' stated limits are not always kept, and an interval would be cut to them.
        limits = [(game.min_utility(), game.max_utility())] * self.seats
        is_zero_sum = game.get_type().utility.name == "ZERO_SUM"
        ranges = (payoff_ranges(limits) if is_zero_sum else {}) | {"regret": (0, None)}
        return ReportSpec(ranges=ranges, seat_measures=("regret",), is_competitive=is_zero_sum)

    async def _play_turn(self, table: Table, movers: Sequence[int]) -> None:
        state, specs = self._state, [choice_of(self._state, seat) for seat in movers]
        for seat, spec in zip(movers, specs, strict=True):
            self._show(table, seat, self._position(seat, spec))
        question = render(self, "library_move", round=table.round + 1, together=len(movers) > 1)
        names = await table.choose(question, specs, seats=movers)
        chosen = {
            seat: state.legal_actions(seat)[spec.actions.index(name)]
            for seat, spec, name in zip(movers, specs, names, strict=True)
        }
        if self._is_open or listed_games()[self._name].public_moves:
            table.reveal(movers)
        for seat in movers if self._regret_table else ():
            self._regrets[seat] += self._regret_table(state, seat, chosen)  # type: ignore[misc]
        if state.is_simultaneous_node():
            state.apply_actions([chosen.get(seat, 0) for seat in range(self.seats)])
        else:
            state.apply_action_with_legality_check(chosen[movers[0]])

    def _position(self, seat: int, spec: Choice) -> bytes:
        state, has_states = self._state, self._game.get_type().provides_information_state_string
        position = Position(
            dict(zip(state.legal_actions(seat), spec.actions, strict=True)),
            state.history() if self._is_open else None,
            state.information_state_string(seat) if has_states and not self._is_open else None,
        )
        return msgspec.msgpack.encode(position)

    def _show(self, table: Table, seat: int, data: bytes = b"") -> None:
        view = "The game has one move." if self._is_one_shot else views.view(self._state, seat)
        if data or (view != self._seen.get(seat) and not self._is_one_shot):
            self._seen[seat] = view
            text = render(self, "library_view", view=view, reward=0, is_over=self._state.is_terminal())
            table.seats[seat].tell(text, data=data, lasting=False)

    def _show_everyone(self, table: Table) -> None:
        # Once a game is over, some views show every hand, or cannot be asked for.
        if self._state.is_terminal() and not self._is_open:
            return
        for seat in range(self.seats):
            self._show(table, seat)
        if self._is_open and table.has_moderator and not self._is_one_shot:
            view = views.view(self._state, 0)
            table.tell_moderator(render(self, "library_view", view=view, reward=0, is_over=False))

    def _describe(self, is_player: bool) -> str:
        game, changed = self._game, self.given_parameters()
        entry, usual, values = listed_games()[self._name], parameters_of(load_game(self._name)), parameters_of(game)
        variations = [rule for name, rule in entry.if_changed.items() if values[name] != usual[name]]
        text = " ".join([entry.rules, *variations]).format_map(values | {"most_moves": game.max_game_length()}).strip()
        if self._is_one_shot:
            state = game.new_initial_state()
            moves = [state.legal_actions(seat) for seat in range(self.seats)]
            cells = list(itertools.islice(itertools.product(*moves), _MAX_CELLS_SHOWN + 1))
            if len(cells) <= _MAX_CELLS_SHOWN:
                named = [
                    ([*map(state.action_to_string, itertools.count(), c)], _returns_after(state, c)) for c in cells
                ]
                text += "\n" + render(self, "library_payoffs", cells=named)
        changed = {name: value for name, value in changed.items() if not name.endswith("_file")}
        talk = {"talk_rounds": self.talk_rounds, "talk_between": self.talk_between}
        return render(self, "library_rules", rules=text, changed=changed, seats=self.seats, is_player=is_player, **talk)

    @property
    def _is_one_shot(self) -> bool:
        return bool(self._game.get_type().information.name == "ONE_SHOT")

    @property
    def _game_string(self) -> str:
        players = {self._players_parameter: self.seats} if self._players_parameter else {}
        return game_string(self._name, self.given_parameters() | players)


def choice_of(state: Any, seat: int) -> Choice:
    """Return a seat's legal moves, under OpenSpiel's names and in its order."""
    return legal_choice([state.action_to_string(seat, action).strip() for action in state.legal_actions(seat)])


def _returns_after(state: Any, moves: Sequence[int]) -> Any:
    after = state.clone()
    after.apply_actions(list(moves))
    return tuple(after.returns())
