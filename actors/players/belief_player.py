"""The `beliefs` setting, which every built-in player that thinks has."""

from typing import Annotated

from msgspec import Meta

from actors import Ask, Distribution, Integer, Number, Player, agent_context, render
from actors.answers import OneOf
from actors.core.model_client import gather_all
from actors.minds import prediction_spec

_MAX_OPTIONS = 12


class BeliefPlayer(Player):
    """The base of players, models and people alike, that can be asked what the others are about to do."""

    uses_model = True

    beliefs: Annotated[
        int, Meta(ge=0, le=2, description="Beliefs stated aside before a joint move: 1 the others' moves, 2 theirs too")
    ] = 0

    async def _state_beliefs(self, ask: Ask) -> None:
        # One order at a time, so that each call has the same journal key in every run.
        for order in range(1, self.beliefs + 1):
            await gather_all(self._state_belief(ask, seat, order) for seat in ask.alongside)

    async def _state_belief(self, ask: Ask, seat: int, order: int) -> None:
        moves = prediction_spec(seat, self.view(ask).others[seat], self.rules, ask) if order == 1 else ask.spec
        if isinstance(moves, OneOf) and len(moves.actions) <= _MAX_OPTIONS:
            question = render(self, "belief_move", question=ask.question, target=seat, order=order)
            name = "move" if order == 1 else "prediction"
            await self.ask_belief(question, Distribution(moves), name=name, about=seat, order=order)
        elif isinstance(moves, Integer | Number) and order == 1:
            question = render(self, "predict", question=ask.question, target=seat)
            await self.ask_belief(question, Number(moves.low, moves.high), name="move", about=seat)
        else:
            agent_context(self).warn(f"beliefs of order {order} cannot be stated about some of this game's moves")
