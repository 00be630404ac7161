"""Whatever thinks or talks: players, moderators, and what they are told and asked."""

from actors.answers.specs import Choice, Integer, Text
from actors.errors import InvalidAnswer
from actors.messages import Advice, Ask, Event, Observed, Rules, Said, Scored, Told
from actors.minds.theory import Belief, TheoryOfMind
from actors.moderators.base import Moderator
from actors.players.base import Player
from actors.players.view import View
from actors.shadows import refuse_shadows as _refuse_shadows

_refuse_shadows()

__all__ = [
    "Advice",
    "Ask",
    "Belief",
    "Choice",
    "Event",
    "Integer",
    "InvalidAnswer",
    "Moderator",
    "Observed",
    "Player",
    "Rules",
    "Said",
    "Scored",
    "Text",
    "TheoryOfMind",
    "Told",
    "View",
]
