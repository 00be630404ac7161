"""How many episodes are played at once."""

import pytest

from simulator import Study
from simulator.runtime.calls.queues import queues_for
from simulator.runtime.options import Options
from simulator.runtime.replicas.load_schedule import Cluster, plan_phases
from simulator.runtime.topology import Topology
from simulator.study.plan import models_of, plan


@pytest.mark.parametrize(
    ("models", "loaded", "live"),
    [
        (["local/org/a"], None, 1),
        (["openai/a"], None, 128),
        (["local/org/a", "openai/a"], None, 129),
        (["vllm/a"], 2560, 2560),
        (["vllm/a", "local/org/a", "openai/a"], 320, 449),
    ],
)
def test_each_model_adds_the_episodes_that_keep_it_busy(models, loaded, live):
    arms = plan(Study(scenario="deadlock", sweep={"model": models})).arms
    queues = queues_for(models_of(arms), Options())
    for queue in queues.values():
        queue.capacity = loaded if queue.config.provider == "vllm" else None
    (phase,) = plan_phases(arms, range(len(arms)), Cluster([2]))
    assert Topology(arms, phase, queues, on_ray=True).live_episodes(groups=1) == live
