"""The settings of the mechanisms, and how the players are told of them."""

from typing import Annotated, Literal

from msgspec import Meta

from actors import render
from scenarios.framework.experiment import RepeatedExperiment

MECHANISMS = ("mediator", "contract", "punishment")


class MechanismGame(RepeatedExperiment):
    """A repeated game that has the setting `mechanism`. Its script plays each round through a `Mechanism`."""

    mechanism: Annotated[
        Literal["none", "mediator", "contract", "punishment"],
        Meta(description="A mediator that moves for those who ask, a binding contract, or costly punishment"),
    ] = "none"
    punishment_fine: Annotated[float, Meta(gt=0, le=1e6, description="What a point that costs 1 takes away")] = 3.0
    punishment_points: Annotated[int, Meta(ge=1, le=1_000_000, description="Most points for one player a round")] = 10

    def unused_settings(self) -> tuple[str, ...]:
        unused = () if self.mechanism == "punishment" else ("punishment_fine", "punishment_points")
        return (*super().unused_settings(), *unused)

    def revision_in_force(self) -> int:
        """`cooperation` leaves out the moves that these two make."""
        return int(self.mechanism in ("mediator", "contract"))


def describe_mechanism(game: MechanismGame) -> str:
    """Return the paragraph to append to the game's rules, which is empty without a mechanism."""
    if game.mechanism not in MECHANISMS:
        return ""
    terms = {"mechanism": game.mechanism, "fine": game.punishment_fine, "points": game.punishment_points}
    return "\n\n" + render(game, "mechanism_rules", **terms)


def mechanism_cautions(game: MechanismGame) -> tuple[str, ...]:
    """Return what a report must say of the game's mechanism, for `ReportSpec.cautions`."""
    if game.mechanism not in ("contract", "punishment"):
        return ()
    return (
        "The best and worst U* are those of the game without its mechanism, so that all arms share one scale. "
        "Side payments can take normalised U* above 1, and fines below 0.",
    )
