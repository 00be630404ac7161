"""The API for writing players and moderators: base classes, events, questions and answer types."""

from actors.answers.beliefs import Distribution, Number, Probability
from actors.answers.reading import AnswerError
from actors.answers.specs import Choice, Integer, SeatChoice, Spec
from actors.answers.text import Text
from actors.base.errors import InputError, InvalidAnswer
from actors.base.plugins import check_no_shadowing as _refuse_shadows
from actors.base.templates import render
from actors.core.agent import Agent, AgentContext, agent_context
from actors.core.messages import (
    Action,
    Advice,
    Ask,
    Assigned,
    Eliminated,
    Event,
    Learnt,
    Observed,
    Reported,
    Rules,
    Said,
    Scored,
    Told,
)
from actors.core.moderator import Moderator, ModeratorAbilities
from actors.core.player import Player, View
from actors.core.protocol import HypothesisRow
from actors.core.secret import Secret
from actors.core.tools import ToolContext
from actors.minds.theory_of_mind import Belief, TheoryOfMind

_refuse_shadows()

__all__ = [
    "Action",
    "Advice",
    "Agent",
    "AgentContext",
    "AnswerError",
    "Ask",
    "Assigned",
    "Belief",
    "Choice",
    "Distribution",
    "Eliminated",
    "Event",
    "HypothesisRow",
    "InputError",
    "Integer",
    "InvalidAnswer",
    "Learnt",
    "Moderator",
    "ModeratorAbilities",
    "Number",
    "Observed",
    "Player",
    "Probability",
    "Reported",
    "Rules",
    "Said",
    "Scored",
    "SeatChoice",
    "Secret",
    "Spec",
    "Text",
    "TheoryOfMind",
    "Told",
    "ToolContext",
    "View",
    "agent_context",
    "render",
]
