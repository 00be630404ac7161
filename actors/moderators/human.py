"""The moderator that is a person."""

from typing import Annotated

from msgspec import Meta

from actors.moderators.llm import LLMModerator


class HumanModerator(LLMModerator):
    """A person, in the terminal or a browser, who is shown exactly what `llm` would be."""

    _version = 1
    is_person = True

    reasks: Annotated[int, Meta(ge=0, le=10, description="Times that an illegal answer is asked for again")] = 10
