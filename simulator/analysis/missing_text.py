"""What is missing from a run, in the sentences that the terminal, report, view, methods and bundles all print."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from actors.base.keys import hide_keys
from simulator.analysis.frame import Frame
from simulator.analysis.wording import counted

_CAUSE_CHARACTERS = 400


def what_is_missing(frame: Frame) -> list[str]:
    """Return whole sentences, or none if the run is whole. They quote no model and no error."""
    sentences = [*_stop(frame), *_doubtful_episodes(frame), *_unread_answers(frame)]
    if sentences:
        sentences.append("The intervals and verdicts of means and effects allow for whatever is missing.")
    return [*frame.losses, *sentences, *_dependence(frame)]


def failure_cause(frame: Frame) -> Iterator[str]:
    if causes := Counter(pc.drop_null(frame.episodes["error"]).to_pylist()):
        ((cause, count),) = causes.most_common(1)
        which = f"commonest cause of failure ({count:,})" if len(causes) > 1 else "cause of failure"
        yield f"The {which}: {hide_keys(cause)[:_CAUSE_CHARACTERS]}"


def _stop(frame: Frame) -> Iterator[str]:
    if unfinished := int(frame.unfinished.sum()):
        yield (
            "The run is unfinished: it has stopped, or is still going, with at least "
            f"{counted(unfinished, 'episode')} still to play."
        )
    if out_of_turn := int((~frame.in_turn).sum()):
        yield (
            "Short episodes end first, so estimates use only each arm's unbroken run of finished seeds, and leave out "
            f"{counted(out_of_turn, 'episode')} that ended after it."
        )


def _doubtful_episodes(frame: Frame) -> Iterator[str]:
    missing = frame.missing
    if failed := int((~frame.ok).sum()):
        yield f"{counted(failed, 'episode')} failed, and no mean includes a failure."
    if retried := int(missing.retried.sum()):
        yield (
            f"{counted(retried, 'episode')} failed at first and finished when retried, which selects for replies that "
            "work."
        )
    if fallback := int(missing.fallback.sum()):
        moves = frame.read("moves", ["episode", "valid"])
        drawn = pc.sum(pc.invert(moves["valid"])).as_py()
        share = f" {drawn:,} of the {len(moves):,} moves were random fallbacks." if drawn else ""
        yield f"In {counted(fallback, 'episode')}, a random move or a silence replaced an unusable reply.{share}"
    if reasked := int((missing.reasked > 0).sum()):
        yield f"In {counted(reasked, 'episode')}, a move was asked for again, which also selects for replies that work."
    if cut := int(missing.cut.sum()):
        yield f"In {counted(cut, 'episode')}, history was cut from a prompt to fit the model's window."


def _unread_answers(frame: Frame) -> Iterator[str]:
    codes = frame.read("codes").filter(pc.field("labelled_by") == "model")
    ratings, beliefs = frame.read("ratings", ["episode", "score"]), frame.read("beliefs", ["episode", "valid"])
    for noun, rows, unread in (
        ("rating", ratings, ratings["score"].null_count),
        ("belief", beliefs, len(beliefs.filter(~pc.field("valid")))),
        ("code", codes, codes["value"].null_count),
    ):
        if unread:
            yield f"{unread:,} of {counted(len(rows), noun)} could not be read."
    if unjudged := int(frame.missing.unjudged.sum()):
        yield f"The judge has not coded {counted(unjudged, 'episode')} that ended after it ran."


def _dependence(frame: Frame) -> Iterator[str]:
    if len(populations := np.unique(frame.population[frame.population >= 0])):
        yield (
            "The games of one population depend on each other, so the population is the unit, and there "
            f"{'are' if len(populations) > 1 else 'is'} {len(populations):,}."
        )
    elif repeated := int((frame.copies.original != np.arange(len(frame))).sum()):
        yield (
            f"{counted(repeated, 'episode')} repeated all the prompts of another, as happens at "
            "temperature 0. Copies of one game count as one unit."
        )
