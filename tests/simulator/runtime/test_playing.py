"""The one way to play episodes, into memory and from any source of replies."""

import asyncio
import contextlib
import signal
import time
from functools import partial
from types import SimpleNamespace

import pytest

from actors.base.errors import FailureKind
from actors.models.provider import Reply
from simulator import Study
from simulator.runtime import playing
from simulator.runtime.trials import StandInModel, StandInStyle, TrialEpisode
from simulator.runtime.workers import stopwatch
from simulator.store import parts
from simulator.store.folder import MemorySink, open_folder
from simulator.store.schemas import TABLES
from simulator.study.plan import plan


def arms_of(model="openai/any", **study):
    return plan(Study(scenario="prisoners-dilemma", model=model, set={"rounds": 2}, **study)).arms


def test_memory_holds_the_tables_that_a_folder_would(tmp_path):
    arms, memory = arms_of(), MemorySink()
    assert not any(memory.table(name) for name in TABLES)
    episodes = [arms[0].episode(seed, 0, 0) for seed in range(2)]
    assert playing.play(arms, episodes, {}, memory, partial(StandInModel, StandInStyle())) is None
    with open_folder(tmp_path / "run") as folder, folder.journals() as journals:
        for row in memory.call_rows:
            journals.add_call(dict(row))
        for row in memory.episode_rows:
            journals.add_episode(row)
    assert memory.table("episodes")["scenario"].to_pylist() == ["prisoners-dilemma"] * 2
    assert all(memory.table("calls")["prompt"].to_pylist())
    for name in TABLES:
        assert memory.table(name).equals(parts.read(tmp_path / "run", name))


@pytest.mark.parametrize("model", ["openai/any", "vllm/some/model"])
def test_a_stand_in_answers_for_any_provider(model):
    (arm,) = arms_of(model)
    trial = TrialEpisode(arm, arm.episode(0, 0, 0), {})
    assert trial.calls > 0
    assert (trial.error, trial.failure) == (None, None)


class Mute:
    async def complete(self, request):
        return Reply("??", "stop", "")

    async def close(self):
        pass


def test_an_agents_failure_keeps_its_kind_and_stores_only_its_text():
    arms, memory = arms_of(), MemorySink()
    playing.play(arms, [arms[0].episode(0, 0, 0)], {}, memory, lambda config: Mute())
    (row,) = memory.episode_rows
    assert row["failure"] == FailureKind.INVALID_ANSWER
    assert memory.table("episodes")["error"].to_pylist() == [row["error"]]
    assert "failure" not in memory.table("episodes").column_names


async def dawdling(view):
    await asyncio.sleep(60)


def spinning(view):
    while True:
        time.sleep(0.01)


def broken(view):
    raise RuntimeError("(episode-timeout)")


@pytest.mark.parametrize(
    ("bot", "kind"), [(dawdling, FailureKind.TIMEOUT), (spinning, FailureKind.TIMEOUT), (broken, FailureKind.OTHER)]
)
def test_a_trial_tells_a_timeout_from_an_error_whatever_its_words(bot, kind):
    (arm,) = arms_of(model=None, players=[bot, "grim"])
    assert TrialEpisode(arm, arm.episode(0, 0, 0), {}, seconds=0.2).failure == kind


def test_blocking_code_that_swallows_an_interrupt_gets_another(monkeypatch):
    for name in ("_TICK_SECONDS", "_GRACE_SECONDS"):
        monkeypatch.setattr(stopwatch, name, 0.01)
    monkeypatch.setattr(stopwatch, "_REPEAT_SECONDS", 0.2)
    blocked = SimpleNamespace(current_step=lambda: (0.0, 1.0))
    asked = []

    def swallowing():
        with contextlib.suppress(KeyboardInterrupt):
            asked.append(signal.SIGINT)
            time.sleep(5)
        time.sleep(5)

    with pytest.raises(KeyboardInterrupt), stopwatch.watchdog(blocked, 60, lambda: asked):
        swallowing()
