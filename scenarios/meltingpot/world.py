"""Steps the engine with every player in it, and tracks which seats need a new plan."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from scenarios.meltingpot.embodiment.body import Body
from scenarios.meltingpot.embodiment.memory import Outcome
from scenarios.meltingpot.embodiment.perception import atlas
from scenarios.meltingpot.engine.engine import NOOP, Engine, Substrate
from scenarios.meltingpot.plans import Subgoal
from scenarios.meltingpot.players import background_bots

# Plans are asked for at most this often, so that a model's empty plans cannot cost a call a step.
_MIN_PLAN_STEPS = 4


class PlayerReward(NamedTuple):
    """One player's part in an interaction or a delivery, as the engine knows it."""

    slot: int
    inventory: tuple[int, ...]
    reward: float


class SettledRound(NamedTuple):
    """An interaction or a delivery that has been paid."""

    shares: list[PlayerReward]
    # By seat, as each saw it.
    outcomes: dict[int, Outcome]


class World:
    """The engine and its players. The seats take the first slots, and `bots` the rest."""

    def __init__(self, substrate: Substrate, seed: int, bots: Sequence[tuple[str, random.Random]], kind: str) -> None:
        self.engine = Engine(substrate, seed)
        zapper = substrate.setting("GameInteractionZapper")
        beam = (zapper.get("beamLength", 1), zapper.get("beamRadius", 0))
        bodies = [Body(slot, substrate.layout, atlas(substrate), beam) for slot in range(substrate.players)]
        self.bodies = bodies[: substrate.players - len(bots)]
        self._bots = [
            background_bots.build(name, kind, self.engine, slot, bodies[slot], rng)
            for slot, (name, rng) in enumerate(bots, len(self.bodies))
        ]
        # Every player's action at every step, from which the engine replays the episode.
        self.actions = bytearray()
        self._next_actions: dict[int, int | None] = {}
        self._planned_at = [-_MIN_PLAN_STEPS] * len(self.bodies)
        self._unpaid: list[list[PlayerReward]] = []
        self._observe()

    def seats_without_plans(self) -> list[int]:
        for seat, body in enumerate(self.bodies):
            if seat not in self._next_actions:
                self._next_actions[seat] = body.next_action()
        return [
            seat
            for seat, action in self._next_actions.items()
            if action is None and self.engine.step - self._planned_at[seat] >= _MIN_PLAN_STEPS
        ]

    def set_plan(self, seat: int, plan: Sequence[Subgoal]) -> None:
        self.bodies[seat].start_plan(plan)
        self._planned_at[seat] = self.engine.step
        self._next_actions[seat] = self.bodies[seat].next_action()

    def set_action(self, seat: int, action: int) -> None:
        self._next_actions[seat] = action

    def step(self) -> list[SettledRound]:
        """Advance a step, after `seats_without_plans`. Return the interactions and deliveries paid to a seat."""
        actions = [self._next_actions.pop(seat) or NOOP for seat in range(len(self.bodies))]
        actions += [bot.act() for bot in self._bots]
        self.actions += bytes(actions)
        self.engine.advance(actions)
        for event in self.engine.events("interaction"):
            shares = sorted(_player_reward(event, side) for side in ("row", "col"))
            if shares[0].slot < len(self.bodies):
                self._unpaid.append(shares)
        outcomes = self._observe()
        if not outcomes:
            return []
        if cooks := self.engine.events("receiver_accepted_item"):
            reward = outcomes[0].reward / len(cooks)
            shares = [PlayerReward(int(cook["player_index"]) - 1, (), reward) for cook in cooks]
            return [SettledRound(shares, outcomes)]
        settled = []
        for shares in [shares for shares in self._unpaid if shares[0].slot in outcomes]:
            self._unpaid.remove(shares)
            seen = {share.slot: outcomes[share.slot] for share in shares if share.slot in outcomes}
            settled.append(SettledRound(shares, seen))
        return settled

    def _observe(self) -> dict[int, Outcome]:
        seen = [body.observe(self.engine.step, self.engine.observation(seat)) for seat, body in enumerate(self.bodies)]
        return {seat: outcome for seat, outcome in enumerate(seen) if outcome}


def _player_reward(event: dict[str, Any], side: str) -> PlayerReward:
    inventory = tuple(map(int, event[f"{side}_inventory"].flat))
    return PlayerReward(int(event[f"{side}_player_idx"]) - 1, inventory, float(event[f"{side}_reward"]))
