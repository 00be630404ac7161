"""Rounds of talk, in public or among some seats."""

from collections.abc import Sequence

from scenarios.framework.episode_state import EpisodeState, checked_text
from scenarios.framework.roster import Audience


async def hold_talk(
    state: EpisodeState,
    speakers: Sequence[int],
    rounds: int,
    words: int,
    question: str | None,
    audience: Audience | None = None,
) -> None:
    """Let each speaker talk in turn, and then the moderator if it listens. Without an `audience`, all hear."""
    state.moderation.words = words
    for turn in range(rounds):
        if audience is None and question is None:
            clock = {"round": state.round + 1, "rounds": state.rounds_announced}
            text = state.templates.render("talk", turn=turn + 1, turns=rounds, **clock)
        else:
            text = state.templates.render("talk_turn", turn=turn + 1, turns=rounds, question=question or "")
        for seat in speakers:
            await say(state, seat, text, words, audience)
        if state.moderator and (audience is None or audience.has_moderator):
            await say(state, None, text, words, audience)


async def say(
    state: EpisodeState, seat: int | None, question: str, words: int, audience: Audience | None
) -> str | None:
    """Ask a seat, or the moderator, for a message. If only some will hear it, the question says who."""
    connection = state.moderator if seat is None else state.players[seat]
    assert connection
    if audience is not None:
        if seat is not None and seat not in audience.seats:
            raise ValueError(f"Player {seat} cannot speak where only the seats {list(audience.seats)} take part")
        others = [listener.seat for listener in state.listeners(audience) if listener.seat != seat]
        question = state.templates.render("talk_private", question=checked_text(question), others=others)
    return await state.speak(connection, question, words, audience=audience)
