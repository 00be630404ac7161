"""Puts rules, situations and outcomes into words. The sentences are in the templates."""

import itertools
from collections.abc import Iterable, Sequence
from functools import partial

from actors import render
from scenarios import Scenario
from scenarios.meltingpot import plans
from scenarios.meltingpot.embodiment.memory import Outcome, Situation, tally
from scenarios.meltingpot.engine.engine import Substrate
from scenarios.meltingpot.geometry import FACINGS, Cell, Layout
from scenarios.meltingpot.resource_game import ResourceGame
from scenarios.meltingpot.world import PlayerReward

_CELLS_PER_RESOURCE = 8


class Narrator:
    """Words what the seats and the moderator of one scenario are told."""

    def __init__(self, scenario: Scenario, substrate: Substrate, game: ResourceGame, max_steps: int | None) -> None:
        self._render = partial(render, scenario)
        self._substrate, self._game, self._max_steps = substrate, game, max_steps
        ending = substrate.setting("StochasticIntervalEpisodeEnding")
        self._least_steps = ending.get("minimumFramesPerEpisode", substrate.max_steps)
        most_steps = min(max_steps or substrate.max_steps, substrate.max_steps)
        # The steps that an episode is sure to last, and whether it ends exactly there.
        self._clock = {"steps": min(most_steps, self._least_steps), "is_exact": most_steps <= self._least_steps}

    def rules(self, seat: int | None) -> str:
        substrate, layout = self._substrate, self._substrate.layout
        common = {"seat": seat, "max_steps": self._max_steps, "sight": layout.sight, "wait": plans.WAIT_STEPS}
        if not self._game.resources:
            return self._render(
                "melting_kitchen",
                cooking=substrate.setting("CookingPot")["cookingTime"],
                reward=substrate.setting("Receiver")["reward"],
                steps=self._clock["steps"],
                is_forced=substrate.name.endswith("forced"),
                pot_wait=plans.POT_WAIT_STEPS,
                **common,
            )
        return self._render(
            "melting_field",
            players=substrate.players,
            resources=self._game.resources,
            payoffs=self._game.payoffs,
            layout=layout,
            walls=_walls(layout),
            least_steps=self._least_steps,
            hunt=plans.HUNT_STEPS,
            **common,
        )

    def situation(self, now: Situation) -> str:
        common = {"now": now, "facings": FACINGS, **self._clock}
        if not self._game.resources:
            return self._render("melting_kitchen_now", unseen=_format_cells(now.unseen()), **common)
        resources = []
        for number, name in enumerate(self._game.resources):
            nearest = now.resources(number)[:_CELLS_PER_RESOURCE]
            in_view = _format_cells(seen.cell for seen in nearest if seen.step == now.step)
            earlier = [seen for seen in nearest if seen.step != now.step]
            age = now.step - max((seen.step for seen in earlier), default=0)
            resources.append((name, in_view, _format_cells(seen.cell for seen in earlier), age))
        known = {"resources": resources, "least_known": _format_cells(now.least_known)}
        return self._render("melting_field_now", inventory=self._inventory(now.inventory), **known, **common)

    def outcome(self, seen: Outcome, number: int) -> str:
        variables = {"inventory": self._inventory(seen.inventory), "deeds": tally(seen.deeds)}
        return self._render("melting_outcome", outcome=seen, number=number, step=seen.step, **variables)

    def overheard(self, shares: Sequence[PlayerReward], step: int) -> str:
        described = [(share, self._inventory(share.inventory)) for share in shares]
        return self._render("melting_overheard", step=step, shares=described)

    def _inventory(self, inventory: Sequence[int]) -> str:
        return ", ".join(f"{count} {name}" for count, name in zip(inventory, self._game.resources, strict=True))


def _format_cells(cells: Iterable[Cell]) -> str:
    return " ".join(f"({x},{y})" for x, y in cells)


def _walls(layout: Layout) -> list[tuple[int, str]]:
    """Return the inner walls of each row as runs of x, which is far shorter than a list of the floor."""
    rows = []
    for y in range(1, layout.height - 1):
        solid = [x for x in range(1, layout.width - 1) if (x, y) not in layout.floor]
        runs = [[x for _, x in run] for _, run in itertools.groupby(enumerate(solid), lambda pair: pair[1] - pair[0])]
        if runs:
            rows.append((y, ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)))
    return rows
