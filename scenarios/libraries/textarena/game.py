"""Plays one of TextArena's games."""

import itertools
import random
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from actors import AnswerError, InputError, Spec, render
from scenarios import Table
from scenarios.libraries.game import LibraryGame, MaxMoves, Rounds
from scenarios.libraries.library import TEXTARENA
from scenarios.libraries.textarena.notation import NOTATIONS, Notation
from scenarios.libraries.textarena.referee import GameMessage, Referee
from scenarios.libraries.textarena.rules import added_rules
from scenarios.libraries.textarena.specs import ANY_LEGAL_MOVE, BracketedChoice, Remark, WrittenMove

_MAX_LISTED = 200
_MAX_TRIED = 30
_DEALS_COMPARED = 4
_ROUND_KEYS = ("round", "current_round", "round_number", "day_number")
# In these phases the library would take a message for a decision.
_DECISION_PHASES = ("decision", "bidding")


class TextArenaGame(LibraryGame):
    _library = TEXTARENA
    _game: ClassVar[str]
    _id: ClassVar[str]

    max_moves: MaxMoves = 5000

    def check(self) -> None:
        fewest, _, most = self._notation.seats
        if not fewest <= self.seats <= most:
            raise InputError(f"it takes {fewest} to {most} players, not {self.seats}.")
        for name, value in self.given_parameters().items():
            if name.endswith(("rounds", "turns")) and value < 1:
                raise InputError(f"{name} must be at least 1, since TextArena cannot leave them out.")
        try:
            referee = Referee(self._id, self.given_parameters(), self.seats, 0, random.Random())
            list(referee.legal(itertools.islice(self._notation.moves(referee.env), _MAX_TRIED)))
        except Exception as error:  # The library checks its arguments with assertions, or not at all.
            raise InputError(f"TextArena refuses these settings: {error or type(error).__name__}") from None

    def setup(self) -> None:
        TEXTARENA.check_version(self.library_version)
        self._seed = self.rng("seed").randrange(2**31)
        self._referee = Referee(self._id, self.given_parameters(), self.seats, self._seed, self.rng("chance"))
        self._opening = self._referee.new_messages()

    def rules(self, seat: int) -> str:
        return self._completed(self._prompt(self._opening[seat]), is_player=True)

    def public_rules(self) -> str:
        """Return the lines that every seat is told alike in some fixed deals, since the rest may be secret."""
        deals = (
            Referee(self._id, self.given_parameters(), self.seats, n, random.Random()) for n in range(_DEALS_COMPARED)
        )
        openings = (own for deal in deals for own in deal.new_messages())
        texts = [self._prompt(own).splitlines() for own in openings]
        shared = "\n".join(line for line in texts[0] if all(line in text for text in texts))
        return self._completed(
            render(self, "textarena_public", game=self._game, summary=self._notation.summary, shared=shared),
            is_player=False,
        )

    async def play(self, table: Table) -> str:
        referee, rounds = self._referee, Rounds(self, table, lambda: None)
        table.note(f"TextArena's game was {self._id}, and its seed {self._seed}.")
        self._deliver(table, [[message for message in own if message.kind != "PROMPT"] for own in self._opening])
        last_round = self._library_round()
        self._written: list[str] = []
        for _ in range(self.max_moves):
            this_round = self._library_round()
            await rounds.before_turn([referee.mover], None if this_round is None else this_round != last_round)
            last_round = this_round
            await self._play_turn(table)
            if referee.is_over:
                payoffs, reason = referee.rewards()
                await rounds.finish(payoffs)
                return reason or "TextArena ended the game."
        raise RuntimeError(f"the game was not over after {self.max_moves:,} moves. Raise max_moves")

    async def _play_turn(self, table: Table) -> None:
        referee, seat = self._referee, table.seats[self._referee.mover]
        if self._is_talk():
            question = render(self, "textarena_talk")
            spec: Spec[str] = Remark(self.message_words)
            move = await seat.choose(question, spec, name="message", secret=True, referee=self._checked_message)
            is_public = False
        else:
            moves = referee.legal(self._notation.moves(referee.env))
            legal = list(itertools.islice(moves, _MAX_LISTED + 1 if self._notation.is_complete else 1))
            if not legal and self._notation.may_stick:
                table.note(f"{seat} has no legal move, and so loses.")
                referee.forfeit()
                return
            if not legal:
                raise RuntimeError(f"TextArena accepts no move of {seat}, and does not end the game")
            is_listed = self._notation.is_complete and len(legal) <= _MAX_LISTED
            is_public = _is_echoed_to_all(referee.try_move(legal[0]), seat.index)
            move = await seat.choose(
                render(self, "textarena_move"),
                BracketedChoice(*legal) if is_listed else WrittenMove(self.message_words),
                secret=not (is_public or self._notation.is_joint),
                referee=None if is_listed else self._checked_move,
            )
        played_in = self._library_round()
        referee.step(move)
        messages = referee.new_messages()
        # After a tie HighSociety has the seats bid again, within its round.
        is_settled = self._library_round() != played_in or referee.env.state.game_state.get("pending_bids") == {}
        if self._notation.is_joint and (referee.is_over or is_settled):
            table.reveal()
        self._written = [*self._written[-4 * self.seats :], move]
        if is_public:
            if not _is_echoed_to_all(messages, seat.index):
                raise RuntimeError(f"TextArena hid the move {move!r}, but shows others like it")
            table.reveal(seat)
        self._deliver(table, messages, skipped=seat.index if is_public else None)

    def _is_talk(self) -> bool:
        if not self._notation.has_talk or self._referee.env.state.game_state.get("phase") in _DECISION_PHASES:
            return False
        return any(self._referee.legal(["..."]))

    def _checked_message(self, text: str) -> str:
        text = " ".join(text.split())
        # These games pass on only what is in braces, and would drop any other message without a word.
        if hasattr(self._referee.env, "public_message_pattern") and not re.search(r"\{.*\}", text):
            text = f"{{{text}}}"
        self._referee.try_move(text)
        return text

    def _checked_move(self, text: str) -> str:
        referee, notation = self._referee, self._notation
        if text.startswith(ANY_LEGAL_MOVE):
            samples = [move for move in notation.moves(referee.env) if not notation.objection(referee.env, move)]
            random.Random(f"{text} {self._seed} {referee.env.state.turn}").shuffle(samples)
            return next(referee.legal(samples))
        text = " ".join(text.split())
        if objection := notation.objection(referee.env, text):
            raise AnswerError(objection)
        referee.try_move(text)
        return text

    def _deliver(self, table: Table, messages: Sequence[Sequence[GameMessage]], skipped: int | None = None) -> None:
        """Tell each seat its messages, except the echo of its own move or of the `skipped` seat's."""
        for seat, own in zip(table.seats, messages, strict=True):
            new = [m for m in own if not (m.kind == "PLAYER_ACTION" and m.sender in (seat.index, skipped))]
            if text := self._worded(new):
                seat.tell(text, lasting=any(map(self._is_secret, new)))
        # The joint games deal no secrets, and send their public news to each seat by itself.
        news = (
            m
            for m in messages[0]
            if m.text in self._referee.broadcasts or m.sender is not None or self._notation.is_joint
        )
        shared = [m for m in news if all(m in own for own in messages)]
        if text := self._worded([m for m in shared if not (m.kind == "PLAYER_ACTION" and m.sender == skipped)]):
            table.tell_moderator(text, lasting=False)

    def _is_secret(self, message: GameMessage) -> bool:
        return message.kind == self._notation.secret_kind and message.text not in self._referee.broadcasts

    def _worded(self, messages: Sequence[GameMessage]) -> str:
        lines = []
        for sender, text, kind in messages:
            if kind == "PLAYER_ACTION" and sender is not None:
                lines.append(render(self, "textarena_said", sender=sender, text=text))
            else:
                lines.append(self._with_players_words_quoted(text))
        return "\n".join(filter(None, lines))

    def _with_players_words_quoted(self, text: str) -> str:
        """Quote what the game repeats of a player's words in its own voice, so that they cannot pose as the rules."""
        for written in getattr(self, "_written", ()):
            in_braces = " ".join(part.strip() for part in re.findall(r"\{([^}]*)\}", written))
            for words in filter(None, {in_braces, written.partition("[")[0].strip()}):
                quoted = render(self, "textarena_quoted", text=words)
                text = re.sub(rf"(?m)(?<=: ){re.escape(words)}$", quoted.replace("\\", "\\\\"), text)
        return text

    def _library_round(self) -> Any:
        if self._notation.counts_turns:
            return self._referee.env.state.turn
        state = self._referee.env.state.game_state
        return next((state[key] for key in _ROUND_KEYS if key in state), None)

    def _prompt(self, opening: Sequence[GameMessage]) -> str:
        return added_rules(self._game).corrected("\n".join(m.text for m in opening if m.kind == "PROMPT"))

    def _completed(self, prompt: str, is_player: bool) -> str:
        """Add what the library leaves untold, and when there is talk."""
        text = render(self, "textarena_rules", prompt=prompt, added=added_rules(self._game).text(self._referee.env))
        talk = {"talk_rounds": self.talk_rounds, "talk_between": self.talk_between}
        return render(self, "library_rules", rules=text, changed=None, seats=self.seats, is_player=is_player, **talk)

    def unused_settings(self) -> tuple[str, ...]:
        is_written = self._notation.has_talk or not self._notation.is_complete
        return () if is_written else super().unused_settings()

    @property
    def _notation(self) -> Notation:
        return NOTATIONS[self._game]


def _is_echoed_to_all(messages: Sequence[Sequence[GameMessage]], mover: int) -> bool:
    others = (own for seat, own in enumerate(messages) if seat != mover)
    return all(any(m.sender == mover and m.kind == "PLAYER_ACTION" for m in own) for own in others)
