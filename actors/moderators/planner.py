"""The moderator that plans. Code finds the schedule and keeps score; the model only puts the case for it."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import Annotated, Any, Literal

from msgspec import Meta

from actors.errors import InputError
from actors.messages import Action, Advice, Ask, Event, Observed, Reported, Scored
from actors.moderators.base import Moderator, Powers
from actors.planning.agenda import Option, Turn, leximin
from actors.planning.correlated import fairest_lottery
from actors.planning.grid import Grid, agenda_in

_MODEL_SETTINGS = ("reasks", "on_invalid", "explanation_words")


class Planner(Moderator):
    """Plans the fairest totals over the whole game, advises each move, and plans again after a deviation."""

    _version = 1
    uses_model = True

    advice: Annotated[
        Literal["schedule", "correlated"],
        Meta(description="A schedule that all know, or private draws from the fairest correlated equilibrium"),
    ] = "schedule"
    delegation: Annotated[bool, Meta(description="In each round, players may hand their moves to it")] = False
    explain: Annotated[bool, Meta(description="Its model explains the plan. If false, it needs no model")] = True

    async def start(self) -> None:
        agenda = agenda_in(self.rules)
        assert agenda
        self._agenda = agenda
        self._totals = (Fraction(0),) * self.rules.seats
        # Rounds of each option that are left or, for correlated advice, its chance in any round.
        self._plan: dict[Option, Any] = {}
        self._earlier: list[dict[int, Action]] = []
        self._strayed: list[int] = []
        self._is_new_to: set[int | None] = set()
        self._scored: Scored | None
        self._open_round(0)

    async def observe(self, event: Event) -> None:
        self._reach(event.round)
        if isinstance(event, Reported):
            self._agenda = self._agenda.informed(event.seat, event.values)
            # One that takes over in a fork learns only now what the earlier rounds were worth.
            paid = [payoffs for moves in self._earlier if (payoffs := self._agenda.payoffs(moves))]
            self._totals = tuple(sum(each, Fraction(0)) for each in zip(*paid, strict=True)) or self._totals
        elif isinstance(event, Observed):
            self._moves.append((event.seat, event.action))
        elif isinstance(event, Scored):
            self._scored = event

    async def speak(self, ask: Ask) -> str | None:
        await self._prepare(ask)
        is_new = None in self._is_new_to
        self._is_new_to.discard(None)
        plan = self._plan_in_words()
        if not self.explain:
            return plan if is_new else None
        question = self._templates.render("planner_explain", plan=plan, is_new=is_new, question=ask.question)
        message: str = await self.ask_model(question, ask.spec, purpose="talk", remember=True)
        return message

    async def advise(self, ask: Ask) -> list[Advice]:
        today, advice = await self._prepare(ask), []
        plan = self._plan_in_words() if self._is_new_to.intersection(ask.alongside) else ""
        is_shared = self.advice == "schedule" and not self._moves
        parts = self._parts(today) if is_shared else []
        for seat in ask.alongside:
            turn = Turn(seat, today, self._moves, together=len(ask.alongside) > 1)
            self._advised[seat] = self._agenda.move(turn)
            news = plan if seat in self._is_new_to else ""
            self._is_new_to.discard(seat)
            text = self._templates.render("planner_remind", plan=news, parts=parts if self._varies or not news else [])
            guard = self._agenda.guard(turn) if self.delegation else None
            advice.append(
                Advice(
                    ask.round, seat, self._advised[seat], text, proposal=today.moves if is_shared else (), _guard=guard
                )
            )
        return advice

    def _powers(self) -> Powers:
        return Powers(advises=True, surveys=True, takes_moves=self.delegation)

    def _needs_model(self) -> bool:
        return self.explain

    def _unused_settings(self) -> tuple[str, ...]:
        return ("explanation_words",) if self._needs_model() else _MODEL_SETTINGS

    def _check_for(self, scenario: Any) -> None:
        agenda = agenda_in(scenario._sample_briefing(None))
        if not agenda:
            raise InputError(
                "this moderator cannot plan this game. It takes the built-in games but Melting Pot, and any two-seat "
                "game whose briefing gives it the rounds, specs and payoffs."
            )
        if self.advice == "correlated" and not isinstance(agenda, Grid):
            raise InputError("correlated advice needs two seats that move at the same time. Use advice=schedule here.")

    def _narrate(self, event: Event) -> None:
        """The model never sees a report, so it cannot pass one on."""
        if not isinstance(event, Reported):
            super()._narrate(event)

    def _reach(self, number: int) -> None:
        if number > self._round:
            self._settle()
            self._open_round(number)

    def _open_round(self, number: int) -> None:
        self._round = number
        self._today: Option | None = None
        self._moves: list[tuple[int, Action]] = []
        self._advised: dict[int, Action] = {}
        self._scored = None

    async def _prepare(self, ask: Ask) -> Option:
        """The option for the round that is asked about."""
        self._reach(ask.round)
        if self._today is None:
            self._today = await self._choose_option()
        return self._today

    async def _choose_option(self) -> Option:
        if not self._plan:
            self._adopt(self._new_plan())
        if self.advice == "correlated":
            return self.rng.choices(list(self._plan), list(self._plan.values()))[0]
        return self.rng.choice(leximin(list(self._plan), self._totals))  # Whoever is behind is served first.

    def _new_plan(self) -> dict[Option, Any]:
        if self.advice == "correlated" and isinstance(self._agenda, Grid):
            return fairest_lottery(list(self._agenda.cells.values()))
        return self._agenda.schedule(self._totals, self._rounds_left)

    def _adopt(self, plan: dict[Option, Any]) -> None:
        self._plan, self._varies = plan, len(plan) > 1
        self._is_new_to = {None, *range(self.rules.seats)}

    @property
    def _rounds_left(self) -> int:
        return max(self._agenda.rounds - self._round, 1)

    def _settle(self) -> None:
        today, moves = self._today, dict(self._moves)
        self._earlier.append(moves)
        if self._scored:
            paid = tuple(Fraction(repr(payoff)) for payoff in self._scored.payoffs)
        else:
            paid = self._agenda.payoffs(moves) or (today.payoffs if today else (Fraction(0),) * self.rules.seats)
        self._totals = tuple(total + payoff for total, payoff in zip(self._totals, paid, strict=True))
        if self.advice == "correlated":
            return
        self._strayed = [seat for seat, move in self._advised.items() if moves.get(seat, move) != move]
        self._plan = Counter(self._plan) - Counter([today]) if today and paid == today.payoffs else {}

    def _parts(self, option: Option) -> list[tuple[str, list[int]]]:
        """Each move's label, with the seats that are to make it."""
        seats_by_label = defaultdict(list)
        for seat, move in enumerate(option.moves):
            seats_by_label[self._agenda.label(seat, move)].append(seat)
        return list(seats_by_label.items())

    def _plan_in_words(self) -> str:
        # In the order of the labels: the order of the options follows the payoffs, which may be private.
        entries = sorted((self._parts(option), share) for option, share in self._plan.items())
        return self._templates.render(
            "planner_plan",
            entries=entries,
            strayed=self._strayed,
            rounds=round(sum(self._plan.values())),
            is_lottery=self.advice == "correlated",
            was_surveyed=bool(self._agenda.surveys),
        )
