"""Estimates an episode's workload from trials against stand-ins that play in different ways."""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from simulator.checks.estimating.workload import Workload, WorkloadRange, range_around
from simulator.runtime.stand_in_model import StandInStyle
from simulator.runtime.trial_episode import TrialEpisode
from simulator.study.arm import Arm, EpisodeRef

# Random play ends many games at once, such as a fishery that it empties. One of these usually keeps them going.
_STEADY_STYLES = (
    StandInStyle(0.0),
    StandInStyle(1.0),
    StandInStyle(0.1),
    StandInStyle(0.0, is_opposed=True),
    StandInStyle(0.5),
)
_SECONDS_OF_STEADY_PLAY = 10
_LEAST_SECONDS = 2
SEEDS_TRIED = 1 + len(_STEADY_STYLES)


class TrialResults(NamedTuple):
    # The longest trial is the one to budget with.
    workloads: WorkloadRange
    fewest_calls: int
    # False if there was time for random play only.
    tried_all_styles: bool
    notes: list[str]

    @property
    def depends_on_play(self) -> bool:
        return self.fewest_calls != self.workloads.most.calls


def run_trials(
    arm: Arm, episodes: Sequence[EpisodeRef], replies: Mapping[Any, Any], deadline: float, similar: TrialResults | None
) -> TrialResults:
    """Play an arm against each style of stand-in.

    Random play is always tried, and no other trial is begun after `deadline`. `similar` is the result for the same game
    and agents under other settings. If play did not matter there, and random play lasts every round here, no other
    style is tried.
    """
    # Chance too can decide the length, so each way of playing gets another seed.
    episode_for = dict(zip((StandInStyle(), *_STEADY_STYLES), itertools.cycle(episodes), strict=False))
    seconds = min(max(deadline - time.monotonic(), _LEAST_SECONDS), _SECONDS_OF_STEADY_PLAY)
    trials = {StandInStyle(): TrialEpisode(arm, episode_for[StandInStyle()], replies, seconds=3 * seconds)}
    is_full_length = str(len(trials[StandInStyle()].row.get("rounds", ()))) == arm.settings.get("rounds")
    is_settled = is_full_length and similar is not None and similar.tried_all_styles and not similar.depends_on_play
    for style in _STEADY_STYLES:
        if not is_settled and time.monotonic() < deadline:
            trials[style] = TrialEpisode(arm, episode_for[style], replies, style, seconds)
    workloads = {style: _workload_of(trial) for style, trial in trials.items()}
    ended = [style for style, trial in trials.items() if not trial.error] or list(trials)
    shortest = min(ended, key=lambda style: trials[style].input_tokens)
    least = workloads[shortest]
    if time.monotonic() < deadline and not trials[shortest].error:
        least = _workload_of(TrialEpisode(arm, episode_for[shortest], replies, shortest._replace(is_brief=True)))
    longest = max(trials, key=lambda style: trials[style].input_tokens + trials[style].output_tokens)
    lower, upper = range_around(least, [workloads[shortest]]).least, range_around(least, workloads.values()).most
    return TrialResults(
        WorkloadRange(workloads[longest], lower, upper),
        fewest_calls=min(trials[style].calls for style in ended),
        tried_all_styles=is_settled or len(trials) > len(_STEADY_STYLES),
        notes=_warnings(arm, list(trials.values())),
    )


def _workload_of(trial: TrialEpisode) -> Workload:
    return Workload(trial.calls, trial.input_tokens, trial.output_tokens, trial.cost, None)


def _warnings(arm: Arm, trials: list[TrialEpisode]) -> list[str]:
    longest = max(trials, key=lambda trial: trial.calls)
    if longest.is_cut_short:
        return [
            f"The figures of {arm.name} are too low: a trial was stopped after {longest.calls:,} calls, and had not "
            "ended. Check that the game ends whatever is played."
        ]
    if failed := next((trial for trial in trials if trial.error), None):
        return [f"The figures of {arm.name} may be too low, as a trial failed: {failed.error}"]
    played, allowed = max(len(trial.row["rounds"]) for trial in trials), arm.settings.get("rounds", "")
    if allowed.isdecimal() and played < int(allowed):
        return [
            f"The figures of {arm.name} may be too low: no trial lasted more than {played:,} of its {allowed} rounds."
        ]
    return []
