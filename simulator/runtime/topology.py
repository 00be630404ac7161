"""Which actors a study needs, and who plays where."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from actors.minds.predictor import PredictorHost
from actors.models import embedded
from actors.models.gateway import Gateway
from actors.runtime.agent_host import AgentHost
from actors.runtime.host import Host
from scenarios.host import TableHost
from simulator.runtime.replicas.gateway import ReplicaGateway
from simulator.runtime.replicas.shifts import Shift
from simulator.study.arm import Arm
from simulator.study.plan import models_of

ENGINES = "engines"

_SERVER_CALLS = 64
_CPUS_PER_TABLE = 8
_LEAST_PLAYER_POOL = 8
_LIVE_PER_TABLE = 256


class Topology:
    """An actor costs about a second and 80 MB to start, so there is none for a role that no arm still to play uses."""

    def __init__(
        self, arms: Sequence[Arm], shift: Shift, episodes: int, max_in_flight: int | None, on_ray: bool
    ) -> None:
        self._arms = arms
        active = {index: arms[index] for index in shift.arms}
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        tables = max(1, min(cpus // _CPUS_PER_TABLE, episodes // _LIVE_PER_TABLE))
        seats = max(len(arm.players) for arm in active.values())
        self._tables = _pool("table", tables)
        self._players = _pool("player", min(seats * tables, max(_LEAST_PLAYER_POOL, cpus)))
        self._moderators = _pool("moderator", tables if any(arm.moderator for arm in active.values()) else 0)

        models = models_of(active.values())
        # Each embedded model has a process to itself. Servers share one gateway, which so counts all calls in flight.
        local = list(dict.fromkeys(config.spec for config in models.values() if config.provider == "local"))
        addresses = {spec: f"model/{index}" for index, spec in enumerate(local)}
        addresses |= {share.config.spec: ENGINES for share in shift.shares.values()}
        gateways = {number: addresses.get(config.spec, "gateway") for number, config in models.items()}
        batched = sum(share.replicas * share.config.sequences_at_once for share in shift.shares.values())
        limits = {"gateway": max_in_flight or _SERVER_CALLS, ENGINES: max_in_flight or batched}
        castings = {(index, seat): cast for index, arm in active.items() for seat, cast in arm.castings.items()}
        predictors = _pool("predictor", max(2, tables) if any(c.needs_predictors for c in castings.values()) else 0)
        self.hosts: dict[str, Callable[[], Host]] = {
            **dict.fromkeys(self._tables, partial(TableHost, [arm.staging for arm in arms])),
            **dict.fromkeys(self._players + self._moderators, partial(AgentHost, castings, gateways, predictors)),
            **dict.fromkeys(predictors, partial(PredictorHost, castings, gateways)),
            **{address: partial(Gateway, models, limits.get(address, 1)) for address in gateways.values()},
        }
        if shift.shares and on_ray:
            self.hosts[ENGINES] = partial(ReplicaGateway, models, limits[ENGINES], shift.shares)
        if local:
            self.live_episodes = embedded.LIVE_EPISODES // (2 if predictors else 1)
        elif shift.shares:
            # No more than can be decoded at once, or their prompts would push each other out of the prefix cache.
            self.live_episodes = limits[ENGINES]
        else:
            # Twice the calls, so that the slots stay full while some episodes are between calls.
            self.live_episodes = 2 * limits["gateway"] if models else _LIVE_PER_TABLE * tables

    def place(self, ticket: int, arm: int) -> tuple[str, list[str], str | None]:
        """The addresses of an episode's table, players and moderator."""
        seats = len(self._arms[arm].players)
        table = ticket % len(self._tables)
        players = [self._players[(table * seats + seat) % len(self._players)] for seat in range(seats)]
        return self._tables[table], players, self._moderators[table] if self._arms[arm].moderator else None


def _pool(role: str, size: int) -> list[str]:
    return [f"{role}/{index}" for index in range(size)]
