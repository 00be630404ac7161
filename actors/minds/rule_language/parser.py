"""Parses the text of a rule."""

import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from actors.base.phrases import say
from actors.minds.rule_language.game_terms import AIMS, Aim, PastPayoff, RoundsLeft
from actors.minds.rule_language.history_terms import Match, Usual, Whose
from actors.minds.rule_language.learning_terms import LEARNERS, LearnedMove
from actors.minds.rule_language.rule import MAX_NOISE, Clause, Comparison, Ever, Mixture, Rule, Spell
from actors.minds.rule_language.terms import (
    COMPARISONS,
    SIDES,
    Advised,
    BestReply,
    Commonest,
    Count,
    IgnoredAdvice,
    MoveShift,
    MoveTerm,
    PastMove,
    PastOutcome,
    Round,
    RuleGame,
    Side,
    Term,
)

_TOKEN = re.compile(r'"[^"]*"|[0-9]*\.[0-9]+|\w+|[!<>=]=|\S|\n')
_MAX_CHARACTERS = 4000
_MAX_LAG = 20
_MAX_CONTEXT = 4
_MAX_DEPTH = 3
_MAX_WINDOW = 100


class RuleSyntaxError(ValueError):
    """A rule could not be parsed. The message is worded to be shown to the model that wrote it."""


def parse(text: str, game: RuleGame) -> Rule:
    if len(text) > _MAX_CHARACTERS:
        raise RuleSyntaxError(say("it is longer than {most} characters", most=_MAX_CHARACTERS))
    return _RuleParser(text, game).rule()


def in_game(term: Term, written_for: RuleGame, game: RuleGame) -> Term:
    """Return a term as it is under another game's payoffs and length."""
    parser = _RuleParser(term.source(written_for), game._replace(mine=written_for.mine, theirs=written_for.theirs))
    if isinstance(term, Mixture):
        return parser.clause().term or term
    return parser.condition() if isinstance(term, Comparison | Ever | Spell) else parser.term()


def _tokens_of(text: str) -> list[str]:
    """Models also separate clauses by line breaks, put a comma before "else", and wrap a rule as code."""
    tokens: list[str] = []
    starts_line = False
    for token in _TOKEN.findall(text.strip(" \n`").strip().rstrip(".;")):
        if token != "\n":
            word = token.casefold()
            if word in ("else", "otherwise", "then", "noise") and tokens[-1:] == [","]:
                tokens.pop()
            if starts_line and word not in ("then", "and", ";") and tokens[-1:] != [";"]:
                tokens.append(";")
            tokens.append("=" if token == "==" else token)
        starts_line = token == "\n"
    return tokens


class _RuleParser:
    def __init__(self, text: str, game: RuleGame) -> None:
        # Reversed, so that the next token is the last.
        self._tokens = _tokens_of(text)[::-1]
        self._game = game
        self._depth = 0

    def rule(self) -> Rule:
        clauses, noise = [self.clause()], 0.0
        while self._tokens:
            has_separator = self._accept(";")
            if self._accept("noise"):
                noise = self._share(MAX_NOISE)
            elif self._accept("else") or self._accept("otherwise") or has_separator:
                clauses.append(self.clause())
            else:
                self._fail(say("; or the end"))
        return Rule(tuple(clauses), noise)

    def clause(self) -> Clause:
        conditions: tuple[Term, ...] = ()
        if self._accept("if"):
            conditions = self._joined(self.condition, "and")
            self._expect("then")
        if self._peek(1) == "(" and self._accept("mix"):
            return Clause(conditions, self._mixture(), 0)
        return self._move(conditions)

    def _mixture(self) -> Mixture:
        self._expect("(")
        options: list[tuple[Clause, float]] = []
        while not options or self._accept(","):
            if (move := self._move(())).steps is None:
                raise RuleSyntaxError(say("mix takes moves, and any is none. Leave its share out"))
            self._expect(":")
            options.append((move, self._share(1)))
        self._expect(")")
        if sum(share for _, share in options) > 1.011:
            raise RuleSyntaxError(say("the shares in mix add up to more than 1"))
        return Mixture(tuple(options), len(self._game.theirs))

    def _move(self, conditions: tuple[Term, ...]) -> Clause:
        if (move := self._accept_name(self._game.theirs)) is not None:
            return Clause(conditions, None, move)
        if self._accept("any"):
            return Clause(conditions, None, None)
        term = self._their_move()
        steps = self._signed() if self._peek() in ("+", "-") else 0
        return Clause(conditions, term, steps % len(self._game.theirs))

    def _their_move(self) -> Term:
        if self._peek(1) != "(" or not isinstance(term := self.term(), MoveTerm | BestReply):
            self._fail(say("a move, such as {move} or mine(1)", move=self._game.theirs[0]))
        if term.names(self._game) != self._game.theirs:
            source = term.source(self._game)
            reason = say("{term} is not one of their moves, so it can stand only in a condition", term=source)
            raise RuleSyntaxError(reason)
        return term

    def _joined(self, parse_one: Callable[[], Term], word: str) -> tuple[Term, ...]:
        found = [parse_one()]
        while self._accept(word):
            found.append(parse_one())
        return tuple(found)

    def condition(self) -> Term:
        lasting: Term
        if self._accept("ever"):
            self._expect("(")
            lasting = Ever(self._joined(self._past_comparison, "and"))
        elif self._accept("spell"):
            self._expect("(")
            rounds = self._number(1, _MAX_WINDOW)
            self._expect(",")
            lasting = Spell(rounds, self._joined(self._past_comparison, "or"))
        else:
            return self._comparison()
        self._expect(")")
        return lasting

    def _past_comparison(self) -> Comparison:
        comparison = self._comparison()
        if re.search(r"advised\(|mine\(0\)", comparison.source(self._game)):
            raise RuleSyntaxError(say("ever looks at finished rounds, so it cannot hold advised or mine(0)"))
        return comparison

    def _comparison(self) -> Comparison:
        term = self.term()
        sign = self._tokens.pop() if self._peek() in COMPARISONS else self._fail(say("=, !=, >=, <=, > or <"))
        if isinstance(term, MoveShift):
            if sign not in ("=", "!="):
                raise RuleSyntaxError(say("shifts go round in a circle, so compare them only with = or !="))
            return Comparison(term, sign, self._signed() % term.move_count)
        if not (names := term.names(self._game)):
            return Comparison(term, sign, self._number(0, 10**6))
        return Comparison(term, sign, self._one_of(names))

    def term(self) -> Term:
        game = self._game
        if self._accept("round"):
            return Round(self._number(2, _MAX_WINDOW) if self._accept("mod") or self._accept("%") else None)
        if self._accept("left"):
            return RoundsLeft(game.rounds)
        known = ["mine", "theirs", "shift", "count", "commonest"]
        if game.payoffs:
            known += ["outcome", "best_reply"]
        if game.has_advice:
            known += ["advised", "advice"]
        # These are left out of the list that an error gives, since not every prompt teaches them.
        further = ["match", "usual", "rarest", *(["payoff", *AIMS, *LEARNERS] if game.payoffs else ["habit"])]
        name = self._tokens.pop().casefold() if self._peek() in further else known[self._one_of(known, also="round")]
        self._depth += 1
        if self._depth > _MAX_DEPTH:  # Learners can be nested, and each level costs time in every round.
            self._fail(say("a move, such as {move} or mine(1)", move=game.theirs[0]))
        self._expect("(")
        term = self._arguments(name)
        self._expect(")")
        self._depth -= 1
        return term

    def _arguments(self, name: str) -> Term:
        game = self._game
        if name == "mine":
            return PastMove("mine", self._number(0 if game.is_answering else 1, _MAX_LAG))
        if name == "theirs":
            return PastMove("theirs", self._number(1, _MAX_LAG))
        if name == "outcome":
            return PastOutcome.for_game(game, self._number(1, _MAX_LAG))
        if name == "payoff":
            return PastPayoff.for_game(game, self._number(1, _MAX_LAG))
        if name in LEARNERS:
            return self._learner(name)
        if name == "best_reply":
            to = self.term()
            if not (isinstance(to, MoveTerm) and to.side == "mine"):
                raise RuleSyntaxError(say("best_reply takes a move of mine, as in best_reply(mine(1))"))
            return BestReply.for_game(game, to)
        side = SIDES[self._one_of(SIDES)]
        if name in AIMS:
            return Aim.for_game(game, side, name)
        if name == "count":
            self._expect(",")
            return Count(side, self._one_of(game.moves(side)), self._window())
        if name in ("match", "usual", "rarest"):
            return self._history_term(name, side)
        if name == "commonest":
            return Commonest(side, self._window())
        if name == "shift":
            return MoveShift(side, len(game.moves(side)))
        return Advised(side) if name == "advised" else IgnoredAdvice(side)

    def _learner(self, kind: str) -> LearnedMove:
        memory = None if self._accept("all") else self._number(1, _MAX_WINDOW)
        reference, contexts, is_clear = None, [], False
        while self._accept(","):
            if memory and self._accept("clear"):
                is_clear = True
            elif self._one_of(("after",) if reference else ("after", "from")):
                reference = self._their_move()
            else:
                contexts.append(self.term())
        return LearnedMove.for_game(self._game, kind, memory, reference, tuple(contexts), is_clear)

    def _history_term(self, name: str, side: Side) -> Term:
        whose: tuple[Whose, ...] = ("mine", "theirs", "both")
        self._expect(",")
        by = whose[self._one_of(whose)]
        self._expect(",")
        if name == "match":
            return Match(side, by, self._number(1, _MAX_WINDOW))
        rounds = self._number(0, _MAX_CONTEXT)
        return Usual(side, by, rounds, self._window(), len(self._game.moves(side)) if name == "rarest" else 0)

    def _window(self) -> int | None:
        return self._number(1, _MAX_WINDOW) if self._accept(",") else None

    def _share(self, most: float) -> float:
        scale = 100 if self._peek(1) == "%" else 1
        if not re.fullmatch(r"[0-9]+|[0-9]*\.[0-9]+", self._peek()) or float(self._peek()) / scale > most:
            self._fail(say("a share from 0 to {most}", most=most))
        share = float(self._tokens.pop()) / scale
        self._accept("%")
        return share

    def _signed(self) -> int:
        sign = -1 if not self._accept("+") and self._accept("-") else 1
        return sign * self._number(0, 10**6)

    def _number(self, low: int, high: int) -> int:
        if not re.fullmatch("[0-9]{1,7}", self._peek()) or not low <= int(self._peek()) <= high:
            self._fail(say("a whole number from {low} to {high}", low=low, high=high))
        return int(self._tokens.pop())

    def _accept_name(self, names: Sequence[str]) -> int | None:
        """Consume the next token if it is one of `names`, and return its index."""
        length = 2 if self._peek() == "-" else 1
        word = "".join(map(self._peek, range(length))).strip('"')
        folded = [name.casefold() for name in names]
        if word not in folded:
            return None
        del self._tokens[-length:]
        return folded.index(word)

    def _one_of(self, names: Sequence[str], also: str = "") -> int:
        found = self._accept_name(names)
        if found is None:
            self._fail(say("one of {names}", names=", ".join(filter(None, [*names[:12], also]))))
        return found

    def _peek(self, ahead: int = 0) -> str:
        return str(self._tokens[-1 - ahead].casefold()) if ahead < len(self._tokens) else ""

    def _accept(self, word: str) -> bool:
        return self._peek() == word and bool(self._tokens.pop())

    def _expect(self, word: str) -> None:
        if not self._accept(word):
            self._fail(word)

    def _fail(self, wanted: str) -> NoReturn:
        found = repr(self._tokens[-1][:30]) if self._tokens else say("the end")
        raise RuleSyntaxError(say("it has {found} where it needs {wanted}", found=found, wanted=wanted))
