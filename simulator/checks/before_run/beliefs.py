"""Refusing `beliefs` and `predict` before a run, where the game gives a seat no occasion for them."""

from collections.abc import Sequence

from actors.base.errors import InputError
from actors.players.llm import BeliefPlayer
from simulator.runtime.trial_episode import TrialEpisode
from simulator.study.arm import Arm

_SETTINGS = ("beliefs", "predict")
_MAX_TRIALS = 20
# A seat's role, and so what it is asked, may change with the seed.
_SEEDS = 5


def require_beliefs(arms: Sequence[Arm], seed: int) -> None:
    """Raise InputError if a seat that is to state beliefs or predictions states none in trial episodes."""
    asking = {arm.treatment: arm for arm in arms if not arm.origin and _wanted(arm)}
    for arm in list(asking.values())[:_MAX_TRIALS]:
        missing = _wanted(arm)
        for offset in range(_SEEDS):
            trial = TrialEpisode(arm, arm.episode(seed + offset, 0, 0), {})
            missing -= _stated(trial)
            if trial.error or not missing:  # A stand-in's failure proves nothing.
                break
        else:
            seat, setting = min(missing)
            raise InputError(
                f"{setting} cannot apply to seat {seat} ({arm.players[seat].name}) in {arm.scenario}. It needs moves "
                "that seats make at once, and for beliefs a choice among at most 12 or, with beliefs=1, a number. "
                "Remove the setting, or give it only to seats that it applies to."
            )


def _wanted(arm: Arm) -> set[tuple[int, str]]:
    seats = [seat for seat, player in enumerate(arm.players) if issubclass(player.factory.cls, BeliefPlayer)]
    settings = {(seat, f"{name}={arm.settings.get(f'seat{seat}.{name}')}") for seat in seats for name in _SETTINGS}
    return {(seat, setting) for seat, setting in settings if setting in ("beliefs=1", "beliefs=2", "predict=true")}


def _stated(trial: TrialEpisode) -> set[tuple[int, str]]:
    beliefs = {(row.seat, f"beliefs={row.order}") for row in trial.row.get("beliefs", ()) if row.source == "agent"}
    return beliefs | {(call["seat"], "predict=true") for call in trial.call_rows if call["purpose"] == "predict"}
