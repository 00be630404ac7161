"""The plain language-model player."""

from typing import Annotated

from msgspec import Meta

from actors.answers.asking import all_of
from actors.messages import Action, Ask
from actors.minds.moves import spec_of
from actors.players.base import Player


class LLMPlayer(Player):
    """A language model that is told the rules and all that its seat has seen."""

    _version = 1
    uses_model = True

    # Akata et al., "Playing repeated games with Large Language Models", arXiv 2305.16867.
    predict: Annotated[
        bool, Meta(description="Before a simultaneous move, predict the others' (social chain of thought)")
    ] = False

    async def act(self, ask: Ask) -> Action:
        question = ask.question
        if self.predict and ask.alongside:
            labels = await all_of(self._predict(ask, seat) for seat in ask.alongside)
            predictions = list(zip(ask.alongside, labels, strict=True))
            question = self._templates.render("predicted", question=question, predictions=predictions)
        action: Action = await self.ask_model(question, ask.spec, purpose="act", remember=True)
        return action

    async def _predict(self, ask: Ask, seat: int) -> str:
        spec = spec_of(seat, self.view(ask).others[seat], self.rules, ask)
        question = self._templates.render("predict", question=ask.question, target=seat)
        return spec._label(await self._ask(question, spec, "predict", target=seat))
