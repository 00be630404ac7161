"""What a scenario declares about its results, so that the analysis need not know any game by name."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

# The least and the most that a measure can be. None is no limit.
Range = tuple[float | None, float | None]


class RoundChart(Struct, frozen=True, omit_defaults=True):
    """A chart of a share by round. Give `action`, `out_of` or `measure`.

    Attributes:
        title: The chart's title.
        axis_label: The label of the vertical axis.
        action: Chart the share of moves that are this action.
        out_of: Chart the moves' amounts divided by this.
        measure: Chart this recorded measure in place of the moves, divided by `out_of` if that is given.
    """

    title: str
    axis_label: str
    action: str | None = None
    out_of: float | None = None
    measure: str | None = None


class Published(Struct, frozen=True, omit_defaults=True):
    """A figure from a paper, which the report draws beside the mean of that measure.

    Attributes:
        measure: The measure's name.
        value: The published figure.
        source: The citation.
        note: Follows the source in a caption, and says how its study differs.
        label: A short name for the figure.
        players: Show it only for arms with these players, by seat. None stands for any.
        moderator: Show it only for arms with this moderator. None stands for any.
        is_computed: Whether the game worked it out itself, as it may an optimum. It is then not called published.
    """

    measure: str
    value: float
    source: str
    note: str
    label: str = ""
    players: tuple[str | None, ...] | None = None
    moderator: str | None = None
    is_computed: bool = False


class ReportSpec(Struct, frozen=True, omit_defaults=True):
    """How a scenario's results are reported. `Scenario.__report__` returns it, and each arm stores it.

    Attributes:
        headline: The measure that the summary and the report lead with. By default U* or a seat's payoff.
        ranges: The least and the most of each measure. Intervals are cut to these.
        cooperation_measures: The measures that tell how far the players cooperated.
        seat_measures: The measures that are charted for the seat under study.
        charts: Charts by round. Without any, the measures `cooperation` and `coordination` are charted.
        published: Figures from papers to compare with.
        cautions: Sentences that a reader must see before quoting a figure.
        family: Scenarios of one family differ only in their opponents, so agents are ranked over them all.
        is_competitive: Whether one seat's gain is another's loss. The default headline is then never U*.

    Example:
        ```python
        def __report__(self):
            chart = RoundChart("Catch by round", "share of the stock", out_of=100)
            return ReportSpec(headline="survival", ranges={"survival": (0, 1)}, charts=(chart,))
        ```
    """

    headline: str | None = None
    ranges: dict[str, Range] = {}
    cooperation_measures: tuple[str, ...] = ("cooperation", "coordination", "agreed")
    seat_measures: tuple[str, ...] = ("wins",)
    charts: tuple[RoundChart, ...] = ()
    published: tuple[Published, ...] = ()
    cautions: tuple[str, ...] = ()
    family: str | None = None
    is_competitive: bool = False


def payoff_ranges(by_seat: Sequence[tuple[float, float]]) -> dict[str, Range]:
    """Return `ReportSpec.ranges` for the payoffs, from the least and most that each seat can get."""
    lows, highs = zip(*by_seat, strict=True)
    ranges: dict[str, Range] = {f"payoff.seat{seat}": limits for seat, limits in enumerate(by_seat)}
    return ranges | {"payoff": (fmean(lows), fmean(highs))}
