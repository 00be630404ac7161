"""Puts what Hypothetical Minds holds about the other seats before a question."""

from collections.abc import Mapping
from typing import Any

from actors.answers.specs import OneOf, Spec
from actors.base.templates import render
from actors.core.agent import Agent
from actors.core.model_client import gather_all
from actors.minds.hindsight import HindsightTheoryOfMind

_MAX_OPTIONS_FORESEEN = 12

# By the id of a hypothesis, the response that it expects to each option.
Foreseen = Mapping[int, Mapping[str, str]]


async def foresee_responses(theory: HindsightTheoryOfMind, target: int, own: Spec[Any], theirs: Spec[Any]) -> Foreseen:
    """Ask how each rival expects `target` to respond to each of the agent's `own` moves, if those are few."""
    if not (isinstance(own, OneOf) and 1 < len(own.actions) <= _MAX_OPTIONS_FORESEEN):
        return {}
    # Sorted, since the order of actions in code could give away what their labels mean.
    labels = sorted(map(own.label, own.actions))
    options = {f"answer_{number}": label for number, label in enumerate(labels, 1)}
    rivals = theory.rivals(target)
    responses = await gather_all(theory.foresee(target, rival, options, theirs) for rival in rivals)
    return {rival.id: expected for rival, expected in zip(rivals, responses, strict=True)}


def with_rivals(
    agent: Agent, theory: HindsightTheoryOfMind, question: str, seats: list[int], may_probe: bool, foreseen: Foreseen
) -> str:
    """Return the question after the rival hypotheses about `seats`. With `may_probe`, it asks to tell them apart."""
    rivals = {seat: [(each, foreseen.get(each.id, {})) for each in theory.rivals(seat)] for seat in seats}
    if not (rivals := {seat: own for seat, own in rivals.items() if own}):
        return question
    return render(agent, "hm_rivals", question=question, rivals=rivals, may_probe=may_probe)
