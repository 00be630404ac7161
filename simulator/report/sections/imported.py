"""What imported play is, how it is analysed, and what that assumes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.analysis.by_subject import cells, held_equal, main_measure, subject_means
from simulator.analysis.frame import Frame
from simulator.analysis.intervals import MIN_UNITS
from simulator.analysis.own_moves import own_moves
from simulator.analysis.units import MATCHED_GROUP
from simulator.report.findings import CAUTIONS, Finding, KindOfPlay, Output, section
from simulator.report.sections.cautions import label_bias, what_is_missing
from simulator.report.wording import counted, listed

_MOST_NAMED = 6
_EVERYWHERE = Output.TERMINAL | Output.VIEW | Output.METHODS
_ASSUMPTIONS = {
    "subject": (
        "That assumes that each id is a different subject, and that subjects did not affect each other. "
        "If they played each other or shared a session, the intervals are too narrow"
    ),
    MATCHED_GROUP: (
        "Such a group is the subjects who are linked by having played each other or by a session, "
        "and different groups are assumed not to have affected each other"
    ),
}


def describe_log(frame: Frame) -> str:
    """Say what was imported, and what was played here beside it."""
    moves = own_moves(frame)
    logged = moves.is_imported
    subjects, matches = (len(np.unique(each[logged])) for each in (moves.subject, moves.episode))
    games = listed(dict.fromkeys(arm.scenario for arm in frame.arms if arm.is_imported), _MOST_NAMED)
    made = int((logged & moves.was_chosen).sum())
    text = (
        f"Imported play, recorded elsewhere: {counted(made, 'move')} of {counted(subjects, 'subject')} "
        f"in {counted(matches, 'match')} of {games}."
    )
    if own := int((~frame.is_imported).sum()):
        codes, names = moves.column("agent")
        agents = listed((names[code] for code in np.unique(codes[~logged])), _MOST_NAMED)
        text += f" Beside it: {counted(own, 'episode')} of {agents}, played in mindmeet."
    return text


def logged_players(frame: Frame) -> pa.Array:
    """Return who played each imported episode, as in "human subject 12 / bot", and null for the others."""
    players = pc.binary_join(frame.episodes["players"].combine_chunks(), " / ")
    return pc.if_else(frame.is_imported, players, None)


@section(CAUTIONS, 200, also_in=_EVERYWHERE, of=KindOfPlay.IMPORTED)
def how_it_is_analysed(frame: Frame) -> Iterator[Finding]:
    moves = own_moves(frame)
    unit, count = moves.unit_name[moves.is_imported][0], len(np.unique(moves.unit[moves.is_imported]))
    assumption = _ASSUMPTIONS.get(unit, f"That assumes that no {unit} affected another")
    if unit == "subject" and not frame.data.analysis.unit:
        assumption += ", and the log has no sessions to allow for that"
    sentences = [f"The independent unit is the {unit}, of which the log has {count:,}. {assumption}."]
    if count < MIN_UNITS and unit != "subject":
        sentences.append("So few allow hardly any verdict. `--unit subject` assumes that no subject affected another.")
    if not moves.is_imported.all():
        sentences.append(f"In what mindmeet played, it is the {listed(set(moves.unit_name[~moves.is_imported]))}.")
    last_step = "" if unit == "subject" else f", and then over the subjects of each {unit}"
    sentences += [
        f"Only subjects' own moves count. They are averaged within each match, then over each subject's matches"
        f'{last_step}. Every unit weighs the same, except in the column "over all moves", where every move does.',
        "A mean's interval is from a studentised bootstrap of units. Groups are compared without pairing, by Welch's "
        "t-test on their units, which allows for any unit that is in both and is more cautious for small groups. "
        "A difference includes whatever else differs between the groups.",
    ]
    yield Finding("How it is analysed", sentences)


@section(CAUTIONS, 210, also_in=_EVERYWHERE, of=KindOfPlay.IMPORTED)
def what_could_mislead(frame: Frame) -> Iterator[Finding]:
    (overall,) = subject_means(frame, main_measure(frame), [])
    sentences = []
    if unknown := overall.missing.unknown_moves:
        sentences.append(f"Missed or unknown: {counted(unknown, 'move')}. The intervals and verdicts allow for that.")
    declared = dict.fromkeys(caution for report in frame.reports for caution in report.cautions)
    sentences += [*filter(None, [different_games(frame)]), *what_is_missing(frame), *label_bias(frame), *declared]
    if sentences:
        yield Finding("What could mislead", sentences)


def different_games(frame: Frame) -> str | None:
    """Warn where the agents of several folders cannot be compared within one game."""
    is_pooled = len(cells(frame, ("condition",))) > 1 and "condition" not in held_equal(frame, "agent")
    if len(frame.data.episodes_by_folder) < 2 or len(cells(frame, ("agent",))) < 2 or not is_pooled:
        return None
    return (
        "The agents did not all play one condition, with the same payoffs, length and noise, so a difference between "
        "them may be due to their games."
    )
