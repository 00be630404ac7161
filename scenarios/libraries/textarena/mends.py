"""Mends for the games that TextArena 0.7.4 does not play by the rules that it tells.

Each class is mixed into the library's own environment, and its docstring says what is wrong without it.
"""

import random
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from scenarios.libraries.library import GlobalGenerators

# By game. Each class names the games that it mends.
MENDS: dict[str, type["Mend"]] = {}
_Base: Any = object
_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
# Far below a cent, and far above the error of a sum of floats.
_ROUNDING = 1e-9


class Mend(_Base):  # type: ignore[misc]
    def __init_subclass__(cls, games: Iterable[str] = ()) -> None:
        MENDS.update(dict.fromkeys(games, cls))

    @property
    def position(self) -> Any:
        return self.state.game_state


@cache
def mended_class(game: str, original: type) -> type:
    name = f"Mended{game}"
    mended = type(name, (MENDS[game], original), {"__module__": __name__})
    globals()[name] = mended  # The referee copies a game with pickle, which finds its class by name.
    return mended


class _ExtraTurnMend(Mend, games=["NewRecruit"]):
    """The game lasts one turn more than it says."""

    def reset(self, num_players: int, seed: int) -> None:
        super().reset(num_players, seed)
        self.state.max_turns -= 1


class _JointTurnMend(Mend, games=["Snake", "Surround"]):
    """The limit counts each seat's move as a turn, and can fall on a move that is then never played."""

    turns_played = 0

    def _apply_simultaneous_moves(self) -> None:
        self.turns_played += 1
        super()._apply_simultaneous_moves()

    def _check_turn_limit(self) -> None:
        if self.turns_played >= self.max_turns:
            super()._check_turn_limit()


class _AlquerqueMend(Mend, games=["Alquerque"]):
    """A seat that has just moved loses if it could not move again, even by taking the other's last piece."""

    def _has_legal_move(self, pid: int) -> bool:
        return bool(pid == self.state.current_player_id or super()._has_legal_move(pid))


class _BlindAuctionMend(Mend, games=["SimpleBlindAuction"]):
    """Bids that win nothing are paid too."""

    def _determine_auction_results(self) -> None:
        bids = self.position["player_bids"]
        for seat, own in bids.items():
            lost = [bid for item, bid in own.items() if bid <= bids[1 - seat].get(item, 0)]
            self.position["remaining_capital"][seat] += sum(lost)
        super()._determine_auction_results()


class _BriscolaMend(Mend, games=["Briscola"]):
    """At 60 points each, Player 0 wins."""

    def _end_game(self) -> Any:
        if self.position["points_won"][0] != self.position["points_won"][1]:
            return super()._end_game()
        self.state.set_draw("Both players have 60 points.")
        return self.state.step()


class _CheckersMend(Mend, games=["Checkers"]):
    """It asks whether the seat that has just moved could move again, and raises an error if not."""

    def _has_legal_move(self, player_id: int) -> bool:
        return True


class _GolfMend(Mend, games=["Golf"]):
    """The other seat never gets the last turn that is announced, and at equal totals Player 0 wins."""

    def _trigger_final_round(self, triggering_player: int, reason: str) -> Any:
        if self.position["current_phase"] != "final_round":
            self.position["rounds_after_knock"] = -1
        return super()._trigger_final_round(triggering_player, reason)

    def _end_game(self) -> None:
        super()._end_game()
        first, second = (player["score"] for player in self.position["players"].values())
        if first == second:
            self.state.set_draw(f"Both players have {first} points.")


class _HighSocietyMend(Mend, games=["HighSociety"]):
    """The net worth leaves out the cash."""

    def _end_match(self) -> None:
        for seat, cards in self.position["player_money"].items():
            self.position["player_prestige"][seat] += sum(cards)
        super()._end_match()


class _IndianPokerMend(Mend, games=["IndianPoker"]):
    """A check is remembered into the next deal, which one check then ends. A seat in debt has no legal move."""

    def _init_round(self) -> None:
        self.position["second_check"] = False
        if min(self.position["player_chips"].values()) < self.ante:
            self.position["current_round"] = self.max_rounds
        super()._init_round()


class _KuhnPokerMend(Mend, games=["KuhnPoker"]):
    """Bets and calls never reach the pot, and one more hand is dealt after the last."""

    def step(self, action: str) -> Any:
        move = action.strip("[]")
        if move in ("bet", "call") and move in self.position["current_legal_action_tree"]:
            self.position["player_chips"][self.state.current_player_id] -= 1
            self.position["pot"] += 1
        return super().step(action)

    def _init_round(self) -> None:
        told = {seat: list(messages) for seat, messages in self.state.observations.items()}
        super()._init_round()
        if self.state.done:
            self.state.observations = told


class _LinesOfActionMend(Mend, games=["LinesOfAction"]):
    """A seat whose pieces are joined by the other's capture does not win."""

    def step(self, action: str) -> Any:
        mover = self.state.current_player_id
        _, info = super().step(action)
        if not self._connected("OX"[mover]) and self._connected("XO"[mover]):
            self.state.set_winner(1 - mover, "All pieces connected.")
        return self.state.done, info


class _MafiaMend(Mend, games=["SecretMafia"]):
    """The night's victim lives once the doctor and the detective are out. The mafia may start as the majority."""

    def reset(self, num_players: int, seed: int) -> None:
        super().reset(num_players, seed)
        self._check_win()
        if self.state.done:
            raise ValueError("the mafia would have won before the first move. Lower mafia_ratio")

    def _store_mafia_target(self) -> None:
        super()._store_mafia_target()
        if self._compute_next_phase().name == "DAY_DISCUSSION":
            self._resolve_night_outcome()


class _PublicGoodsMend(Mend, games=["PublicGoodsGame"]):
    """Equal totals can differ in their last digit, and one of them then loses."""

    def _determine_winner(self) -> None:
        self.position["total_scores"] = {seat: round(n, 6) for seat, n in self.position["total_scores"].items()}
        super()._determine_winner()


class _QuantumMend(Mend, games=["QuantumTicTacToe"]):
    """Marks that hang on a cycle do not collapse, Player 1 wins whenever both have a line, and there is no draw."""

    def _collapse_superpositions(self, move_ids: list[int]) -> None:
        marks, settled = self.position["superpositions"], self.position.setdefault("settled", {})
        forced = [(max(move_ids), min(marks[max(move_ids)][1:]))]
        for move, (row, column) in forced:
            if move not in marks:
                continue
            seat, *_ = marks.pop(move)
            settled[3 * row + column] = seat, move
            self.position["board"][row][column] = "OX"[seat]
            for other, (_, *cells) in marks.items():
                if (row, column) in cells:
                    forced.append((other, cells[1 - cells.index((row, column))]))
        lines = [[settled[cell] for cell in line] for line in _LINES if settled.keys() >= set(line)]
        if won := [max(line) for line in lines if len({seat for seat, _ in line}) == 1]:
            winner, _ = min(won, key=lambda last_mark: last_mark[1])
            self.state.set_winner(winner, f"Player {winner} wins with solidified marks!")
        elif len(settled) >= 8:
            self.state.set_draw("No two squares are left, and no one has a line.")


class _StagHuntMend(Mend, games=["IteratedStagHunt"]):
    """Random payoffs come from NumPy's generator, which the seed does not reach."""

    def _create_round_payoff_matrix(self) -> None:
        with GlobalGenerators(random.Random(), random.getrandbits(31)).own():
            super()._create_round_payoff_matrix()


class _TabooMend(Mend, games=["Taboo"]):
    """A guess in quotes, as the rules write one, is never right. A team that guesses 20 words runs out of them."""

    def step(self, action: str) -> Any:
        return super().step(re.sub(r"""\[ ?(['"])([^\[\]]*)\1 ?\]""", r"[\2]", action))

    def _advance_to_next_word(self, team_id: int) -> None:
        super()._advance_to_next_word(team_id)
        dealt, words = self.position["team_word_pairs"], list(self.data.items())
        if self.position["team_word_indices"][team_id] == len(dealt[team_id]):
            dealt[team_id].append(random.choice([word for word in words if word not in dealt[0] + dealt[1]] or words))


class _TradingMend(_ExtraTurnMend, games=["SimpleNegotiation"]):
    """An offer that was denied stays open, and can be accepted later."""

    def step(self, action: str) -> Any:
        answered = self.position["current_offer"]
        result = super().step(action)
        if self.position["current_offer"] is answered:
            self.position["current_offer"] = None
        return result


class _TwoDollarMend(Mend, games=["TwoDollar"]):
    """A deal within a seat's deadline pays it nothing if the other accepted. One cent counts as more than one.

    The roles are also drawn in the order of the files on the disk.
    """

    available_roles: dict[str, Any]

    def reset(self, num_players: int, seed: int) -> None:
        roles = self.available_roles = dict(sorted(self.available_roles.items()))
        roles["high_tension"]["behavioral_rules"]["max_concession"] += _ROUNDING
        super().reset(num_players, seed)

    def _finalize_accepted_deal(self) -> None:
        for seat, deadline in self.player_deadline.items():
            if self.state.turn < deadline:
                self.player_roles[seat]["enforcement"] = None
        super()._finalize_accepted_deal()


class _UltimateMend(Mend, games=["UltimateTicTacToe"]):
    """A small board that is full but not won keeps the game from being drawn."""

    def _is_draw(self) -> bool:
        return all(map(self._board_is_full, self.position["board"]))
