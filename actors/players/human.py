"""The seat of a person."""

from typing import Annotated

from msgspec import Meta

from actors import Action, Ask
from actors.players.belief_player import BeliefPlayer


class HumanPlayer(BeliefPlayer):
    """A person, in the terminal or a browser, who is shown what `llm` would be, and asked for no explanation."""

    _version = 1
    # The person takes the model's place, so prompts, checks and the journal are the same as a model's.
    is_person = True

    reasks: Annotated[int, Meta(ge=0, le=10, description="Times that an illegal answer is asked for again")] = 10

    async def act(self, ask: Ask) -> Action:
        await self._state_beliefs(ask)
        action: Action = await self.ask_model(ask.question, ask.spec, purpose="act", remember=True)
        return action
