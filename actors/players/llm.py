"""The plain language-model player."""

from typing import Annotated, Literal

from msgspec import Meta

from actors import Action, Ask, Distribution, Integer, Number, Player, agent_context, gather_all, render
from actors.answers import OneOf
from actors.minds import prediction_spec

_MAX_BELIEF_OPTIONS = 12


class LLMPlayer(Player):
    """A language model that is told the rules and all that its seat has seen."""

    _version = 1
    uses_model = True

    # Akata et al., "Playing repeated games with Large Language Models", arXiv 2305.16867.
    predict: Annotated[
        bool, Meta(description="Before a simultaneous move, predict the others' (social chain of thought)")
    ] = False
    decide: Annotated[
        Literal["answer", "probabilities"],
        Meta(description="Play the model's written answer, or draw the move from its next-token probabilities"),
    ] = "answer"
    beliefs: Annotated[
        int, Meta(ge=0, le=2, description="Beliefs stated aside before a joint move: 1 the others' moves, 2 theirs too")
    ] = 0

    async def start(self) -> None:
        # Decides which option is lettered first, where options are shown by letter.
        self._letter_shift = self.rng.randrange(1 << 32) if self.decide == "probabilities" else 0

    def __needs_probabilities__(self) -> bool:
        return self.decide == "probabilities"

    async def act(self, ask: Ask) -> Action:
        question = ask.question
        await self._state_beliefs(ask)
        if self.predict and ask.alongside:
            labels = await gather_all(self._predict(ask, seat) for seat in ask.alongside)
            predictions = list(zip(ask.alongside, labels, strict=True))
            question = render(self, "predicted", question=question, predictions=predictions)
        if self.decide == "probabilities":
            return await agent_context(self).draw_action(question, ask.spec, self.rng, self._letter_shift)
        action: Action = await self.ask_model(question, ask.spec, purpose="act", remember=True)
        return action

    async def _state_beliefs(self, ask: Ask) -> None:
        # One order at a time, so that each call has the same journal key in every run.
        for order in range(1, self.beliefs + 1):
            await gather_all(self._state_belief(ask, seat, order) for seat in ask.alongside)

    async def _state_belief(self, ask: Ask, seat: int, order: int) -> None:
        moves = prediction_spec(seat, self.view(ask).others[seat], self.rules, ask) if order == 1 else ask.spec
        if isinstance(moves, OneOf) and len(moves.actions) <= _MAX_BELIEF_OPTIONS:
            question = render(self, "belief_move", question=ask.question, target=seat, order=order)
            name = "move" if order == 1 else "prediction"
            await self.ask_belief(question, Distribution(moves), name=name, about=seat, order=order)
        elif isinstance(moves, Integer | Number) and order == 1:
            question = render(self, "predict", question=ask.question, target=seat)
            await self.ask_belief(question, Number(moves.low, moves.high), name="move", about=seat)
        else:
            agent_context(self).warn(f"llm states no belief of order {order} about moves such as this game's")

    async def _predict(self, ask: Ask, seat: int) -> str:
        spec = prediction_spec(seat, self.view(ask).others[seat], self.rules, ask)
        question = render(self, "predict", question=ask.question, target=seat)
        return spec.label(await agent_context(self).ask(question, spec, "predict", target=seat))
