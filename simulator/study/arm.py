"""One arm of a study: its scenario and agents, with every setting decided."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from actors.base.hash_encoding import hashed_as
from actors.base.random_streams import derive_seed
from simulator.study.configs import FORMER_MODERATOR, NO_TICKET, AgentConfig, EpisodeRef, ScenarioConfig
from simulator.study.stored_arm import AxisValue, Recipe, StoredArm


@hashed_as("Origin", "episode", "attempt", "draw")
class Origin(NamedTuple):
    """The episode that a branch forks from, and the seed of its random streams."""

    episode: str
    attempt: int
    draw: int


@dataclass(frozen=True)
class Arm:
    """One experimental condition.

    Where every seed plays several items, such as stories, each item is an Arm, and they share a name and a treatment.
    """

    name: str
    # A hash of all that defines an episode but its seed.
    condition: str
    scenario: str
    scenario_config: ScenarioConfig
    players: Sequence[AgentConfig]
    moderator: AgentConfig | None
    # Effective values, as the `episodes` table stores them.
    settings: Mapping[str, str]
    # The same hash without the item.
    treatment: str
    choices: Mapping[str, AxisValue]
    recipe: Recipe
    item: str | None = None
    item_version: str = ""
    origin: Origin | None = None
    # The moderator that a branch starts under, if the branch removes or replaces it.
    former_moderator: AgentConfig | None = None
    # The versions of its built-ins, by name, where any is above 1.
    versions: Mapping[str, list[int]] = field(default_factory=dict)
    # A digest of each of the user's files that it counts, by absolute path.
    files: Mapping[str, str] = field(default_factory=dict)
    has_user_code: bool = False
    # Up to format 3, comments counted. These are its treatment and its choices' versions, by what they were then.
    former_digests: Mapping[str, str] = field(default_factory=dict)

    def is_stored_as(self, condition: str, stored: StoredArm) -> bool:
        """Whether a folder's arm is this one, perhaps under the condition that an earlier format gave it."""
        treatment = self.former_digests.get(stored.treatment, stored.treatment)
        return condition == self.condition or (treatment, stored.item_version) == (self.treatment, self.item_version)

    @cached_property
    def seed_offset(self) -> int:
        """The offset added to each seed, so that the items of one seed have independent random streams."""
        return derive_seed(self.item) >> 16 if self.item else 0

    @property
    def agent_configs(self) -> dict[int | None, AgentConfig]:
        """The agents by seat. The moderator's key is None, and that of `former` is FORMER_MODERATOR."""
        seated: dict[int | None, AgentConfig] = dict(enumerate(self.players))
        moderators = {None: self.moderator, FORMER_MODERATOR: self.former_moderator}
        return seated | {place: agent_config for place, agent_config in moderators.items() if agent_config}

    @property
    def people(self) -> list[int | None]:
        """The seats that people answer. The moderator's is None."""
        seated = [*enumerate(self.players), (None, self.moderator)]
        if self.former_moderator and self.former_moderator.factory.cls.is_person:
            seated[-1] = (None, self.former_moderator)
        return [seat for seat, agent_config in seated if agent_config and agent_config.factory.cls.is_person]

    def episode(self, seed: int, attempt: int, index: int) -> EpisodeRef:
        """Return a reference to one episode. `index` is the arm's in its plan. A branch's seeds count its repeats."""
        shift, origin = (self.origin.draw - seed, self.origin[:2]) if self.origin else (self.seed_offset, None)
        return EpisodeRef(NO_TICKET, episode_id(self.condition, seed), attempt, index, seed, shift, origin)


def episode_id(condition: str, seed: int) -> str:
    return hashlib.sha256(f"{condition} {seed}".encode()).hexdigest()[:16]
