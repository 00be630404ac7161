"""Repeated rock-paper-scissors."""

import msgspec

from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.scenario import scenario_context
from scenarios.framework.table import Table
from scenarios.matrix.presets import NamedGame
from scenarios.matrix.published import wins_against_bots
from scenarios.matrix.variations import labelled_choice


class RockPaperScissors(NamedGame):
    """A win pays 1, a tie 0 and a loss -1. By default there is no talk and there are no ratings."""

    _version = 1
    _shape = (3, 3)
    ordering = "a win above a tie above a loss for each seat, in the order rock, paper, scissors"

    payoffs = (((0, 0), (-1, 1), (1, -1)), ((1, -1), (0, 0), (-1, 1)), ((-1, 1), (1, -1), (0, 0)))
    actions = ("rock", "paper", "scissors")
    talk_rounds = 0
    ratings = "none"
    # The names favour none of the actions.
    labels = "names"

    def setup(self) -> None:
        """Label the actions. A cycle of three is independent of the first speaker's, so it takes no digit."""
        context = scenario_context(self)
        context.choices = tuple(labelled_choice(self, names, context.seed % 3) for names in self.action_names)

    def has_its_ordering(self) -> bool:
        grid = self.matrix.payoffs
        first = all(grid[(k + 1) % 3][k][0] > grid[k][k][0] > grid[k - 1][k][0] for k in range(3))
        return first and all(grid[k][(k + 1) % 3][1] > grid[k][k][1] > grid[k][k - 1][1] for k in range(3))

    def __report__(self) -> ReportSpec:
        is_as_published = (self.rounds, self.mechanism) == (300, "none") and not self.traits().chance_settings
        published = wins_against_bots() if is_as_published else ()
        return msgspec.structs.replace(super().__report__(), published=published)

    def record_measures(self, table: Table, history: list[tuple[str, str]]) -> None:
        rows, columns = self.action_names
        throws = [(rows.index(first), columns.index(second)) for first, second in history]
        for seat in (0, 1):
            wins = sum(pair[seat] == (pair[1 - seat] + 1) % 3 for pair in throws)
            table.record("wins", wins / self.rounds, seat=seat)
