"""Asking a model until its answer fits a spec, a bounded number of times."""

from typing import TypeVar

from actors.answers.reading import Unreadable
from actors.answers.specs import Spec
from actors.errors import EpisodeFailed, InvalidAnswer
from actors.models.base import Reply
from actors.models.link import ModelLink
from actors.prompts.conversation import Conversation, Entry
from actors.runtime.protocol import CallKey, Topic

Value = TypeVar("Value")

_NO_ANSWER = {
    "length": "it was cut off before it ended",
    "refusal": "it was a refusal",
    "other": "it did not end normally",
}
_LONGEST_ECHO = 1000


async def ask(
    link: ModelLink,
    conversation: Conversation,
    topic: Topic,
    question: str,
    spec: Spec[Value],
    *,
    reasks: int,
    explanation_words: int,
    remember: bool,
) -> Value:
    """Only the accepted exchange is remembered, and only if `remember` is set."""
    render = conversation.templates.render
    schema, form = spec._schema(explanation_words), spec._form(explanation_words)
    tail = [Entry("user", question, render("form", form=form))]
    turn, max_tokens, window = link.next_turn(topic), link.config.max_tokens, link.config.context_window
    calls = rejected = 0
    partial: object = None
    while True:
        messages = conversation.messages(tail, room=window - link.config.max_tokens if window else None)
        cuts = conversation.cuts
        reply = await link.call(CallKey(topic, turn, calls), messages, schema, max_tokens)
        calls += 1
        if reply.stop_reason == "overflow":
            if conversation.cuts == cuts and not conversation.cut():
                raise EpisodeFailed(
                    f"the rules and one question do not fit the window of {link.config.spec} "
                    f"beside a reply of {max_tokens} tokens. Lower model.max_tokens, or choose another model"
                )
            continue
        try:
            answer = _read(reply, spec)
        except Unreadable as problem:
            rejected += 1
            partial = problem.partial or partial
            if rejected > reasks:
                hint = ". Raise model.max_tokens" if reply.stop_reason == "length" else ""
                raise InvalidAnswer(
                    f"no usable reply to {topic.purpose!r} in round {topic.round}; "
                    f"try {rejected} of {rejected} failed because {problem}{hint}",
                    partial,
                ) from None
            if reply.stop_reason == "length":
                max_tokens *= 2
            elif reply.stop_reason == "stop" and reply.text:
                tail.append(Entry("assistant", reply.text[:_LONGEST_ECHO].strip()))
            tail.append(Entry("user", render("reask", reason=str(problem), form=form)))
        else:
            if remember:
                conversation.remember(tail[0], reply.text, answer)
            return answer


def _read(reply: Reply, spec: Spec[Value]) -> Value:
    if reply.stop_reason != "stop":
        raise Unreadable(_NO_ANSWER[reply.stop_reason])
    if not reply.text:
        raise Unreadable("it was empty")
    return spec._read(reply.text)
