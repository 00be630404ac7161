"""What the parts of the scenario check share: a remark, and the trials that they find it in."""

import dataclasses
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from actors.base.settings import Factory
from simulator.runtime.trials import TrialEpisode
from simulator.study.arm import Arm

PLAYS, REPEATS, SECRETS, PAYS = "plays", "repeats", "keeps secrets", "pays as declared"


class CheckRemark(NamedTuple):
    topic: str
    text: str
    # A "proof" could have failed and did not. It has no text where the heading says all.
    kind: Literal["fault", "warning", "proof", "note"] = "fault"


def play_trial(arm: Arm, seed: int, **methods: Any) -> TrialEpisode:
    """Play one seed against the stand-in, with `methods` overriding those of the scenario."""
    if methods:
        factory = arm.scenario_config.factory
        changed: Factory[Any] = Factory(type(factory.cls.__name__, (factory.cls,), methods), factory.settings)
        arm = dataclasses.replace(arm, scenario_config=dataclasses.replace(arm.scenario_config, factory=changed))
    return TrialEpisode(arm, arm.episode(seed, attempt=0, index=0), {})


def prompts_of(trial: TrialEpisode, first_round_only: bool = False) -> dict[int | None, list[str]]:
    prompts = defaultdict(list)
    for call in trial.call_rows:
        if call["role"] != "predictor" and not (first_round_only and (call["round"] or call["purpose"] == "rate")):
            prompts[call["seat"]].append("\n\n".join(f"[{m.role}]\n{m.content}" for m in call["request"].messages))
    return prompts
