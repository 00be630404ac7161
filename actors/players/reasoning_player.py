"""What Hypothetical Minds and its baselines share, so that they differ only in how they think."""

from typing import Annotated

from msgspec import Meta

from actors.players.belief_player import BeliefPlayer


class ReasoningPlayer(BeliefPlayer):
    """The base of players that are asked each question afresh, with past events and talk but no past questions."""

    _version = 1

    memory: Annotated[
        int, Meta(ge=1, description="Most rounds of history in a prompt; the older half goes when it is passed")
    ] = 50

    def rounds_shown(self) -> int:
        return self.memory
