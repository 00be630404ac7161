"""The scenarios `textarena/ENV`."""

import itertools
import random
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from actors import AnswerError, Choice, InputError, Spec, Text, render
from actors.answers import Statement
from actors.answers.specs import STAND_IN
from scenarios import Table
from scenarios.libraries.game import LibraryGame, MaxMoves, Rounds, as_settings
from scenarios.libraries.library import TEXTARENA, LibraryCatalogue, spelt_like
from scenarios.libraries.textarena.mends import MENDS
from scenarios.libraries.textarena.notation import TextArenaEntry, listed_games, objection
from scenarios.libraries.textarena.referee import GameMessage, Referee

# A move that starts with this asks the table, which alone knows the legal moves, to draw one.
ANY_LEGAL_MOVE = "\x1a"
_MAX_LISTED = 200
_MAX_TRIED = 30
_DEALS_COMPARED = 4
_ROUND_KEYS = ("round", "current_round", "round_number", "day_number")
# In these phases the library would take a message for a decision.
_DECISION_PHASES = ("decision", "bidding")
# The games that play otherwise than they first did.
_SECOND_VERSIONS = {*MENDS, "Breakthrough", "Othello"}


class BracketedChoice(Choice):
    """One of the legal moves, which may be written without its brackets."""

    def parse_label(self, label: object) -> str | None:
        return super().parse_label(label) or super().parse_label(f"[{label}]")


class WrittenMove(Statement):
    """A move in the game's own notation, where the legal ones are too many to list."""

    def __init__(self, words: int) -> None:
        super().__init__("move", words)

    def describe_fields(self) -> str:
        return f'"move" (in the form that the rules give, up to {self.words} words; other players may read all of it)'

    def properties(self) -> dict[str, Any]:
        return {"move": super().properties()["move"] | {STAND_IN: ANY_LEGAL_MOVE}}

    def fallback(self, rng: random.Random) -> str:
        return f"{ANY_LEGAL_MOVE}{rng.getrandbits(32)}"


class Remark(Text):
    """A turn that is only a message."""

    def fallback(self, rng: random.Random) -> str:
        return "..."


class TextArenaGame(LibraryGame):
    _library = TEXTARENA
    _game: ClassVar[str]
    _id: ClassVar[str]

    max_moves: MaxMoves = 5000

    def check(self) -> None:
        fewest, _, most = self._entry.seats
        if not fewest <= self.seats <= most:
            raise InputError(f"it takes {fewest} to {most} players, not {self.seats}.")
        for name, value in self.given_parameters().items():
            if name.endswith(("rounds", "turns")) and value < 1:
                raise InputError(f"{name} must be at least 1, since TextArena cannot leave them out.")
        try:
            referee = self._new_referee(0, random.Random())
            list(referee.legal(itertools.islice(referee.candidates(), _MAX_TRIED)))
        except Exception as error:  # The library checks its arguments with assertions, or not at all.
            raise InputError(f"TextArena refuses these settings: {error or type(error).__name__}") from None

    def setup(self) -> None:
        super().setup()
        self._seed = self.rng("seed").randrange(2**31)
        self._referee = self._new_referee(self._seed, self.rng("chance"))
        self._opening = self._referee.new_messages()
        # The latest moves, whose words the game may repeat.
        self._written: list[str] = []

    def rules(self, seat: int) -> str:
        return self._completed(self._prompt(self._opening[seat]), is_player=True)

    def public_rules(self) -> str:
        """Return the lines that every seat is told alike in some fixed deals, since the rest may be secret."""
        deals = [self._new_referee(seed, random.Random()) for seed in range(_DEALS_COMPARED)]
        texts = [self._prompt(own).splitlines() for deal in deals for own in deal.new_messages()]
        shared = "\n".join(line for line in texts[0] if all(line in text for text in texts))
        prompt = render(self, "textarena_public", game=self._game, summary=self._entry.summary, shared=shared)
        return self._completed(prompt, is_player=False)

    async def play(self, table: Table) -> str:
        referee, rounds = self._referee, Rounds(self, table, lambda: None)
        table.note(f"TextArena's game was {self._id}, and its seed {self._seed}.")
        self._deliver(table, [[message for message in own if message.kind != "PROMPT"] for own in self._opening])
        last_round = self._library_round()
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

    def _new_referee(self, seed: int, rng: random.Random) -> Referee:
        return Referee(self._id, self.given_parameters(), self.seats, seed, rng)

    async def _play_turn(self, table: Table) -> None:
        referee, seat = self._referee, table.seats[self._referee.mover]
        if self._is_talk():
            question = render(self, "textarena_talk")
            spec: Spec[str] = Remark(self.message_words)
            move = await seat.choose(question, spec, name="message", secret=True, referee=self._checked_message)
            is_public = False
        else:
            moves = referee.legal(referee.candidates())
            legal = list(itertools.islice(moves, _MAX_LISTED + 1 if self._entry.is_complete else 1))
            if not legal and self._entry.may_stick:
                table.note(f"{seat} has no legal move, and so loses.")
                referee.forfeit()
                return
            if not legal:
                raise RuntimeError(f"TextArena accepts no move of {seat}, and does not end the game")
            is_listed = self._entry.is_complete and len(legal) <= _MAX_LISTED
            is_public = _is_echoed_to_all(referee.try_move(legal[0]), seat.index)
            move = await seat.choose(
                render(self, "textarena_move"),
                BracketedChoice(*legal) if is_listed else WrittenMove(self.message_words),
                secret=not (is_public or self._entry.is_joint),
                referee=None if is_listed else self._checked_move,
            )
        played_in = self._library_round()
        referee.step(move)
        messages = referee.new_messages()
        # After a tie HighSociety has the seats bid again, within its round.
        is_settled = self._library_round() != played_in or referee.env.state.game_state.get("pending_bids") == {}
        if self._entry.is_joint and (referee.is_over or is_settled):
            table.reveal()
        self._written = [*self._written[-4 * self.seats :], move]
        if is_public:
            if not _is_echoed_to_all(messages, seat.index):
                raise RuntimeError(f"TextArena hid the move {move!r}, but shows others like it")
            table.reveal(seat)
        self._deliver(table, messages, skipped=seat.index if is_public else None)

    def _is_talk(self) -> bool:
        if not self._entry.has_talk or self._referee.env.state.game_state.get("phase") in _DECISION_PHASES:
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
        referee = self._referee
        if text.startswith(ANY_LEGAL_MOVE):
            samples = [move for move in referee.candidates() if not objection(self._game, referee.env, move)]
            random.Random(f"{text} {self._seed} {referee.env.state.turn}").shuffle(samples)
            return next(referee.legal(samples))
        text = " ".join(text.split())
        if reason := objection(self._game, referee.env, text):
            raise AnswerError(reason)
        referee.try_move(text)
        return text

    def _deliver(self, table: Table, messages: Sequence[Sequence[GameMessage]], skipped: int | None = None) -> None:
        """Tell each seat its messages, except the echo of its own move or of the `skipped` seat's."""
        for seat, own in zip(table.seats, messages, strict=True):
            new = [m for m in own if not (m.echoes(seat.index) or m.echoes(skipped))]
            if text := self._worded(new):
                seat.tell(text, lasting=any(map(self._is_secret, new)))
        # The joint games deal no secrets, and send their public news to each seat by itself.
        is_joint, broadcasts = self._entry.is_joint, self._referee.broadcasts
        news = [m for m in messages[0] if m.text in broadcasts or m.sender is not None or is_joint]
        shared = [m for m in news if all(m in own for own in messages)]
        if text := self._worded([m for m in shared if not m.echoes(skipped)]):
            table.tell_moderator(text, lasting=False)

    def _is_secret(self, message: GameMessage) -> bool:
        return message.kind == self._entry.secret_kind and message.text not in self._referee.broadcasts

    def _worded(self, messages: Sequence[GameMessage]) -> str:
        lines = []
        for sender, text, kind in messages:
            if kind == "PLAYER_ACTION" and sender is not None:
                lines.append(render(self, "textarena_said", sender=sender, text=text))
            else:
                lines.append(self._with_players_words_quoted(text))
        return "\n".join(filter(None, lines))

    def _with_players_words_quoted(self, text: str) -> str:
        """Quote a player's words where the game repeats them, so that they cannot pose as the rules."""
        for written in self._written:
            in_braces = " ".join(part.strip() for part in re.findall(r"\{([^}]*)\}", written))
            for words in filter(None, {in_braces, written.partition("[")[0].strip()}):
                quoted = render(self, "textarena_quoted", text=words)
                text = re.sub(rf"(?m)(?<=: ){re.escape(words)}$", quoted.replace("\\", "\\\\"), text)
        return text

    def _library_round(self) -> Any:
        if self._entry.counts_turns:
            return self._referee.env.state.turn
        state = self._referee.env.state.game_state
        return next((state[key] for key in _ROUND_KEYS if key in state), None)

    def _prompt(self, opening: Sequence[GameMessage]) -> str:
        return self._entry.corrected("\n".join(m.text for m in opening if m.kind == "PROMPT"))

    def _completed(self, prompt: str, is_player: bool) -> str:
        """Add what the library leaves untold."""
        env = self._referee.env
        # The library looks at its limit before it counts the move.
        added = self._entry.added.format(env=env, last_move=getattr(env, "max_turns", 0) + 1)
        text = render(self, "textarena_rules", prompt=prompt, added=f"{added}\n{self._entry.payoffs}".strip())
        return self._whole_rules(text, None, is_player)

    def unused_settings(self) -> tuple[str, ...]:
        is_written = self._entry.has_talk or not self._entry.is_complete
        return () if is_written else super().unused_settings()

    @property
    def _entry(self) -> TextArenaEntry:
        return listed_games()[self._game]


def _is_echoed_to_all(messages: Sequence[Sequence[GameMessage]], mover: int) -> bool:
    others = (own for seat, own in enumerate(messages) if seat != mover)
    return all(any(m.echoes(mover) for m in own) for own in others)


class TextArenaGames(LibraryCatalogue):
    """TextArena's board, card and negotiation games."""

    prefix = "textarena"

    def names(self) -> Mapping[str, str]:
        return {f"{game}-v0": entry.summary for game, entry in listed_games().items() if _can_import(entry)}

    def find(self, name: str) -> str | None:
        ids = [key.removesuffix("-raw") for key in _registry() if key.endswith("-raw")]
        plain = re.sub(r"-(raw|train)$", "", name)
        return spelt_like(plain, ids) or spelt_like(f"{plain}-v0", ids)

    def new_class(self, name: str) -> type:
        game = name.partition("-v0")[0]
        if game not in listed_games():
            self.refuse(name, "it is a game for one player")
        entry = listed_games()[game]
        if not _can_import(entry):
            raise InputError(f"textarena/{name} needs Python 3.12 or later, whose syntax its code uses.")
        fewest, usual, most = entry.seats
        defaults = {key: value for key, value in _registry()[name].kwargs.items() if key != entry.ignored}
        members = as_settings(TextArenaGame, defaults, usual, takes_any_seats=most > fewest)
        if game in _SECOND_VERSIONS:
            members["_version"] = 2
        return self.subclass(name, TextArenaGame, entry.summary, _game=game, _id=name, **members)


def _can_import(entry: TextArenaEntry) -> bool:
    return sys.version_info >= (3, 12) or not entry.needs_python_3_12


def _registry() -> Any:
    return TEXTARENA.module("textarena.envs.registration").ENV_REGISTRY
