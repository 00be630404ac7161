"""Builds the arm for one cell of a study's grid, or an arm for each of its items, such as stories."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from actors.base.errors import InputError
from actors.base.settings import Factory
from actors.base.templates import Replacements
from actors.core.moderator import ModeratorAbilities
from actors.players.opponents import Opponent
from scenarios.framework.scenario import Item, Scenario, default_traits
from scenarios.matrix.game import RepeatedGame
from scenarios.meltingpot.scenario import MeltingPot
from simulator.study.arm import Arm
from simulator.study.component_loader import Component
from simulator.study.configs import AgentConfig, ScenarioConfig
from simulator.study.fingerprint import digest, templates_fingerprint
from simulator.study.grid import NO_SCENARIO, Cell, Grid
from simulator.study.model_table import ModelTable
from simulator.study.setting_keys import GivenValue, scope_of
from simulator.study.setting_resolver import SettingResolver
from simulator.study.stored_arm import AxisValue

MAX_SEATS = 1000


class ArmBuilder:
    """Builds one cell's arms, and collects the keys that they used and any warnings."""

    def __init__(self, cell: Cell, grid: Grid, models: ModelTable) -> None:
        self._cell, self._grid, self._models = cell, grid, models
        game, players = self._given("scenario"), self._given("players") or ()
        if not game:
            raise InputError(NO_SCENARIO)
        # A round robin always gives two players, which must not shrink a game that is meant for more.
        is_open = len(players) > 1 and "seats" in game.settings and "seats" not in (*game.preset, *cell.values)
        may_follow = is_open and not (grid.round_robin and game.cls.seats > 2)
        self._seats_follow = may_follow and default_traits(game.cls).seats_follow_players
        if self._seats_follow:
            self._cell = replace(cell, values={"seats": GivenValue(len(players), Path.cwd()), **cell.values})
        self._resolver = SettingResolver(self._cell, grid, models)
        self.used, self.switched_off = self._resolver.used, self._resolver.switched_off
        self.warnings: list[str] = []

    def build(self, seeds: Sequence[int]) -> list[Arm]:
        game = self._given("scenario")
        factory, game_identity = self._resolver.factory(game, scopes=[""], stored_as="")
        scenario = factory.build()
        players = self._lineup(game, scenario.seats)
        self._resolver.recipe.players = players
        players = [self._grid.with_class(player, scenario.player_for(player.cls)) for player in players]
        moderator = self._given("moderator") or None
        self._record_components(game, players, moderator)
        replacements = self._resolver.replacements(players, moderator)
        seated = [self._agent_config(player, f"seat{seat}", game, replacements) for seat, player in enumerate(players)]
        moderator_config, moderator_identity = None, None
        if moderator:
            moderator_config, moderator_identity = self._agent_config(moderator, "moderator", game, replacements)
        configs = [config for config in (*(config for config, _ in seated), moderator_config) if config]
        if any(config.model for config in configs):
            replacements = self._with_variant(replacements, game, [*players, *filter(None, [moderator])])
            seated = [(replace(config, replacements=replacements), identity) for config, identity in seated]
            moderator_config = moderator_config and replace(moderator_config, replacements=replacements)
        templates = templates_fingerprint(replacements)
        identity = (game_identity, [identity for _, identity in seated], moderator_identity, templates)
        name = self._name(game)
        moderator_agent: Any = moderator_config.factory.build() if moderator_config else None
        abilities = moderator_agent.moderator_abilities() if moderator_agent else ModeratorAbilities()
        if moderator_agent and not (abilities.advises or scenario.traits().has_talk):
            raise InputError(
                f"{game.name} has no talk here, so its moderator would never speak. Set talk_rounds, or speaks."
            )
        self.warnings += filter(None, [scenario.warning_for_seeds(seeds)])
        treatment = self._resolver.digest(identity, 16)
        choices = {"arm": AxisValue(self._cell.name)} if self._cell.name else {}
        recorded = self._resolver.choices
        choices |= {key: recorded[key] for key in (*self._cell.axes, *recorded) if key in recorded}
        components = [component for component in (game, *players, moderator) if component]
        versions = {f"the {c.kind} {c.name}": c.versions for c in components if max(c.versions) > 1}
        if revision := scenario.revision_in_force():
            versions[f"the scenario {game.name}"] = [*game.versions, revision]
        base = Arm(
            name=name,
            condition=treatment,
            scenario=game.name,
            scenario_config=ScenarioConfig(factory, replacements, abilities),
            players=[agent_config for agent_config, _ in seated],
            moderator=moderator_config,
            settings=self._resolver.settings,
            treatment=treatment,
            choices=choices,
            recipe=self._resolver.recipe,
            versions=versions,
            files={str(path): self._grid.file_digest(path) for path in sorted(self._resolver.files)},
            has_user_code=any(c.is_users for c in components) or bool(self._resolver.former_digests),
            former_digests=self._resolver.former_digests,
        )
        arms = [_arm_for_item(base, item, game) for item in scenario.list_items()] or [base]
        for arm in arms:
            _check_opponents(players, game, arm.scenario_config.factory.build())
        for agent_config in base.agent_configs.values():
            agent_config.factory.build().check_for_scenario(arms[0].scenario_config.factory.build())
        return arms

    def _with_variant(self, own: Replacements, game: Component, agents: Sequence[Component]) -> Replacements:
        """Return the user's templates together with those of the arm's wording and language."""
        if not (variant := self._resolver.prompt_variant(game, agents)):
            return own
        replacements = variant.under(own)
        variant.check_settings(self._resolver.settings)
        self.warnings += variant.warnings
        return replacements

    def _name(self, game: Component) -> str:
        """Return the arm's name, and record its persona as a choice."""
        parts = [f"{key}={self.used[key]}" for key in self._cell.axes if key in self.used]
        if persona := self._cell.persona:
            if not self._resolver.choices.pop(persona.key, None):
                raise InputError(
                    f"[personas] needs a player with a model in seats 0 and 1, and seat {persona.seat} has none."
                )
            self._resolver.choices |= {
                "persona": AxisValue(persona.group, digest(persona.text)[:8]),
                "persona_seat": AxisValue(str(persona.seat)),
            }
            parts.insert(0, f"{persona.group} in seat {persona.seat}")
        return ", ".join([self._cell.name, *parts] if self._cell.name else parts) or game.name

    def _record_components(self, game: Component, players: Sequence[Component], moderator: Component | None) -> None:
        resolver = self._resolver
        resolver.recipe.scenario, resolver.recipe.moderator = game, moderator
        resolver.record("scenario", game.label, game.identity)
        given = self._given("players") or players
        # One player in all seats is the same line-up, however many times it was named.
        lineup = given[:1] if len({player.label for player in given}) == 1 else given
        resolver.record("players", "+".join(player.label for player in lineup), [player.identity for player in lineup])
        if self._seats_follow and len(lineup) > 1:  # The line-up decides the seats, so they are not a separate axis.
            resolver.choices["players"].decides.extend(resolver.choices.pop("seats").decides)
        self.used["players"] = "+".join(player.label for player in given)
        resolver.record("moderator", moderator.label if moderator else "none", moderator and moderator.identity)
        if len(players) == 2:
            for seat, player in enumerate(resolver.recipe.players):
                resolver.record(f"player{seat}", player.label, player.identity)

    def _given(self, key: str) -> Any:
        return self._cell.values[key].value if key in self._cell.values else None

    def _lineup(self, game: Component, seats: object) -> list[Component]:
        """Return the player of each seat."""
        if type(seats) is not int or not 1 <= seats <= MAX_SEATS:
            raise InputError(f"{game.name}'s seats must be a whole number from 1 to {MAX_SEATS}, not {seats!r}.")
        if self._grid.round_robin and seats != 2:
            fix = "Set seats=2, or sweep" if "seats" in game.settings else "Sweep"
            raise InputError(
                f"a round robin plays pairs, and {game.name} has {seats} seats. {fix} the players instead."
            )
        players = self._given("players") or [self._grid.component("player", game.cls.default_player)]
        if len(players) not in (1, seats):
            raise InputError(
                f"{game.name} has {seats} seats, but {len(players)} players are given. Give {seats}, or one for all."
            )
        return list(players * seats if len(players) == 1 else players)

    def _agent_config(
        self, agent: Component, place: str, game: Component, replacements: Replacements
    ) -> tuple[AgentConfig, object]:
        """Return an agent's config, and the identity that goes into the arm's hash."""
        scopes = [f"{place}.", f"{scope_of(agent)}.", ""]
        factory, identity = self._resolver.factory(agent, scopes, stored_as=f"{place}.", taken=game.settings)
        built = factory.build()
        needs_predictors = built.needs_predictors()
        model = self._models.person() if built.is_person else None
        if not model and built.needs_model():
            model = self._resolver.model(scopes, place)
        model_identity = self._models.identity(model.config) if model else None
        return AgentConfig(agent.name, factory, model, replacements, needs_predictors), (identity, model_identity)


def _arm_for_item(arm: Arm, item: Item, game: Component) -> Arm:
    """Return the arm that plays one item. It holds the item's content, so no worker reads the item's files."""
    choosers = arm.scenario_config.factory.build().traits().item_settings
    defaults = {name: game.settings[name].default for name in choosers}
    factory = Factory(game.cls, {**arm.scenario_config.factory.settings, **defaults, "played_item": item.content})
    recipe_settings = arm.recipe.settings | {choosers[0]: item.name}
    return replace(
        arm,
        condition=digest((arm.treatment, item.name, item.content))[:16],
        scenario_config=replace(arm.scenario_config, factory=factory),
        settings={**arm.settings, **item.tags},
        item=item.name,
        item_version=digest((item.name, item.content))[:12],
        recipe=msgspec.structs.replace(arm.recipe, settings=recipe_settings),
    )


def _check_opponents(players: Sequence[Component], game: Component, scenario: Scenario) -> None:
    known = scenario.action_names if isinstance(scenario, RepeatedGame | MeltingPot) else ()
    for player, actions in zip(players, known, strict=False):
        if isinstance(player.bot, Opponent) and not set(player.bot.needs) <= set(actions):
            raise InputError(f"{player.name} plays {', '.join(player.bot.needs)}, which {game.name} does not have.")
