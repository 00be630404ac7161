"""The one way to play episodes, into memory and from any source of replies."""

from functools import partial

import pytest

from simulator import Study
from simulator.runtime import playing
from simulator.runtime.trials import StandInModel, StandInStyle, TrialEpisode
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
