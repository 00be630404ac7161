"""The 144 strictly ordinal 2x2 games, numbered as in Akata et al. (arXiv 2305.16867)."""

from typing import Annotated

from msgspec import Meta

from scenarios.framework.scenario import Traits
from scenarios.matrix.game import RepeatedGame, shared_matrix
from scenarios.matrix.matrix import Matrix

# Each seat's ranks of the cells (0,0), (0,1), (1,0), (1,1). A game pairs one of the first with one of the second.
_ROW_RANKS = (3241, 2341, 1342, 1243, 2143, 3142, 4132, 4123, 4213, 4312, 4321, 4231)
_COLUMN_RANKS = (4321, 4231, 4132, 4123, 4213, 4312, 3412, 2413, 1423, 1432, 2431, 3421)


class Ordinal(RepeatedGame):
    """Any of the 144 games in which each seat ranks the four outcomes from 1 to 4."""

    game: Annotated[
        int,
        Meta(ge=1, le=144, description="12 is Chicken, 23 Battle, 56 Deadlock, 67 Prisoner's Dilemma, 78 Stag Hunt"),
    ] = 67

    @property
    def matrix(self) -> Matrix:
        row, column = divmod(self.game - 1, 12)
        cells = [(int(a), int(b)) for a, b in zip(str(_ROW_RANKS[row]), str(_COLUMN_RANKS[column]), strict=True)]
        return shared_matrix((tuple(cells[:2]), tuple(cells[2:])))

    def traits(self) -> Traits:
        return super().traits()._replace(first_action="opening")
