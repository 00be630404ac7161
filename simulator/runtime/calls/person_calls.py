"""Turns a call into a question for a person, and their answer into its reply."""

from collections.abc import Callable

from actors.models.provider import Reply
from simulator.runtime.calls.queues import Call
from simulator.runtime.people.people import OpenQuestion
from simulator.store.folder import Sink


def question_for_person(
    call: Call,
    sink: Sink,
    deliver: Callable[[Call, Reply, float, float], None],
    fail: Callable[[int, str], None],
    halt: Callable[[str], None],
) -> OpenQuestion:
    def answer(text: str, seconds: float) -> None:
        deliver(call, Reply(text, "stop", "human", input_tokens=0, output_tokens=0), 0.0, seconds)
        try:
            sink.flush()  # At once: a person who is asked twice is no longer answering for the first time.
        except OSError as error:
            halt(f"a person's answer cannot be written: {error.strerror or error}.")

    # The ticket is read late, since it changes when an actor is replaced.
    return OpenQuestion(
        call.message.request_hash, call.request, answer, lambda error: fail(call.message.episode.ticket, error)
    )
