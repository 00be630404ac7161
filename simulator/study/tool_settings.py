"""Decides the tools of one agent in one arm, and refuses them where they could not be called."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from actors.base.errors import InputError
from actors.core.agent import Agent
from actors.core.tools import Toolbox
from actors.models.config import ModelConfig, provider_of
from actors.models.openai_chat import OpenAIConfig
from actors.models.policy import PolicyConfig
from actors.models.vllm_setup import VllmConfig
from actors.models.weights import EngineConfig
from simulator.study.arm import Arm
from simulator.study.grid import Grid
from simulator.study.loading.fingerprint import digest
from simulator.study.loading.tool_sources import NO_TOOLS
from simulator.study.setting_keys import MAX_TOOL_CALLS, TOOL_TIMEOUT, GivenValue
from simulator.study.setting_resolver import SettingResolver, as_text


class ToolSettings:
    """`taken` holds the keys of the game's and the agent's own settings, which keep their own meaning."""

    def __init__(
        self,
        resolver: SettingResolver,
        values: Mapping[str, GivenValue],
        scopes: Sequence[str],
        place: str,
        taken: Collection[str],
    ) -> None:
        self._resolver, self._values, self._scopes, self._place, self._taken = resolver, values, scopes, place, taken

    def toolbox(self, grid: Grid, agent: Agent, model: ModelConfig) -> Toolbox | None:
        if not (key := self._key("tools")):
            return None
        resolver, stored_as, given = self._resolver, f"{self._place}.tools", self._values[key]
        sources = grid.tool_sources.load(given.value, given.folder)
        label = "+".join(source.label for source in sources) or NO_TOOLS
        identity = [source.identity for source in sources]
        resolver.record(key, label, identity or None, stored_as)
        resolver.settings[stored_as] = label
        if not sources:
            return None
        if reason := _why_it_cannot_call(agent, model):
            raise InputError(f"{key} cannot apply to {self._place}: {reason}.")
        tools = [tool for source in sources for tool in source.tools]
        name, count = Counter(tool.spec.name for tool in tools).most_common(1)[0]
        if count > 1:
            raise InputError(f"{key} gives {count} tools that are called {name}. Rename or remove one.")
        resolver.recipe.settings[stored_as] = [source.reference for source in sources]
        resolver.files.update(*(source.files for source in sources))
        limits = {}
        for setting in (MAX_TOOL_CALLS, TOOL_TIMEOUT):
            stored_as, value = f"{self._place}.{setting.name}", setting.default
            if key := self._key(setting.name):
                value = resolver.recipe.settings[stored_as] = self._values[key].converted(setting, key)
                resolver.record(key, as_text(value), decides=stored_as)
            resolver.settings[stored_as], limits[setting.name] = as_text(value), value
        max_calls, timeout = limits.values()
        return Toolbox({tool.spec.name: tool for tool in tools}, max_calls, timeout, digest(identity))

    def _key(self, name: str) -> str | None:
        keys = (scope + name for scope in self._scopes)
        return next((key for key in keys if key in self._values and key not in self._taken), None)


def unevenly_bound_models(arms: Iterable[Arm]) -> frozenset[str]:
    """Return the models that a schema would bind in one arm, and in another not, since their seat has tools there."""
    with_tools, without = set[tuple[str, str]](), set[tuple[str, str]]()
    for arm in arms:
        for seat, agent in arm.agent_configs.items():
            place = "moderator" if seat is None else f"seat{seat}"
            if not agent.model or "structured" in arm.recipe.models.get(place, ()):  # The user has decided.
                continue
            if _calls_rule_out_a_schema(model := agent.model.config):
                (with_tools if agent.tools else without).add((place, model.spec))
    return frozenset(spec for _, spec in with_tools & without)


def _calls_rule_out_a_schema(model: ModelConfig) -> bool:
    is_compatible_server = isinstance(model, OpenAIConfig) and not model.serves_openai_models
    return is_compatible_server or isinstance(model, EngineConfig)


def _why_it_cannot_call(agent: Agent, model: ModelConfig) -> str | None:
    if isinstance(model, PolicyConfig):
        return "a policy's replies are only text. Give tools to the other seats by number, as in seat1.tools"
    if agent.needs_probabilities():
        return "decide=probabilities reads one token, which leaves no room for a call. Remove one of the two"
    if not provider_of(model).abilities.tools:
        return f"the provider of {model.spec} does not declare the ability `tools`. Choose another model"
    if isinstance(model, VllmConfig) and not model.tool_parser:
        return "vLLM needs to be told how this model writes calls. Set model.tool_parser, such as hermes for Qwen"
    if model.request_fields.keys() & {"tools", "tool_choice"}:
        return "model.extra_body would override them. Remove tools and tool_choice from it"
    return None
