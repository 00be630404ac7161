"""The plain language-model player."""

from typing import Annotated, Literal

from msgspec import Meta

from actors import Action, Ask, agent_context, render
from actors.core.model_client import gather_all
from actors.minds import prediction_spec
from actors.players.belief_player import BeliefPlayer


class LLMPlayer(BeliefPlayer):
    """A language model that is told the rules and all that its seat has seen."""

    _version = 1

    # Akata et al., "Playing repeated games with Large Language Models", arXiv 2305.16867.
    predict: Annotated[
        bool, Meta(description="Before a simultaneous move, predict the others' (social chain of thought)")
    ] = False
    decide: Annotated[
        Literal["answer", "probabilities"],
        Meta(description="Play the model's written answer, or draw the move from its next-token probabilities"),
    ] = "answer"

    async def start(self) -> None:
        # Decides which option is lettered first, where options are shown by letter.
        self._letter_shift = self.rng.randrange(1 << 32) if self.decide == "probabilities" else 0

    def needs_probabilities(self) -> bool:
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

    async def _predict(self, ask: Ask, seat: int) -> str:
        spec = prediction_spec(seat, self.view(ask).others[seat], self.rules, ask)
        question = render(self, "predict", question=ask.question, target=seat)
        return spec.label(await agent_context(self).ask(question, spec, "predict", target=seat))
