"""`mindmeet bench`: a study on one vLLM replica, and then the same calls on a bare engine."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psutil

from actors.base.errors import InputError
from actors.models.config import ModelConfig
from actors.models.vllm_engine import engine_environment
from actors.models.vllm_trace import TRACE_VARIABLE, CallTiming, read_trace
from simulator.runtime.on_ray import cleanup
from simulator.runtime.on_ray.local_cluster import environment
from simulator.runtime.options import Options
from simulator.store import parts
from simulator.study.grid import Flags
from simulator.study.plan import Plan, models_of, plan
from simulator.study.study import Study
from simulator.ui.terminal import log
from simulator.workflows.benchmarking.throughput import throughput_of
from simulator.workflows.benchmarking.workload import CALL_COLUMNS, RecordedWorkload, arrange
from simulator.workflows.running import execute

# By default each of the engine's places is filled by this many episodes in turn.
_EPISODES_PER_SEQUENCE = 4
_MAX_EPISODES = 10_000
_LINES_OF_A_FAILURE = 20


class BenchStopped(Exception):
    """One of the two engines gave no measurement."""


def compare_with_bare_engine(settings: dict[str, str], episodes: int | None) -> str:
    """Measure both, and return the report. `settings` are as typed after --set."""
    config = _checked_model(settings)
    episodes = min(_EPISODES_PER_SEQUENCE * config.sequences_at_once, _MAX_EPISODES) if episodes is None else episodes
    if not 1 <= episodes <= _MAX_EPISODES:
        raise InputError(f"--episodes must be from 1 to {_MAX_EPISODES:,}, not {episodes}.")
    with tempfile.TemporaryDirectory(prefix="mindmeet-bench-") as folder:
        workload, ours = _play_study(_plan(settings | {"model.replicas": "1"}, episodes), Path(folder))
        log.info(f"Loading a bare engine, and sending it the same {len(ours):,} calls")
        bare = _play_bare(config, workload, Path(folder))
        failed = parts.read(Path(folder) / "run", "episodes", ["status"])["status"].to_pylist().count("failed")
    heading = [
        config.spec + (", with random weights" if config.engine.get("load_format") == "dummy" else ""),
        f"{len(ours):,} calls. Episodes: {episodes:,}, up to {workload.live_episodes:,} at once."
        + (f" {failed:,} failed, and their calls count too." if failed else ""),
    ]
    return "\n".join([*heading, "", *_figures(ours, bare)])


def _plan(settings: dict[str, str], episodes: int) -> Plan:
    # Short replies are the hard case for us, since our own work goes by the call.
    study = Study(seeds=episodes, set={"explanation_words": 20})
    return plan(study, Flags("prisoners-dilemma", moderator="llm", settings=settings))


def _checked_model(settings: dict[str, str]) -> ModelConfig:
    if not settings["model"].startswith("vllm/"):
        raise InputError(f"bench compares with bare vLLM, so it takes vllm/REPO_OR_DIR, not {settings['model']!r}.")
    for key in settings:
        if key.partition(".")[0] != "model":
            raise InputError(f"bench always plays the same game, so it takes only the model's settings, not {key}.")
    if settings.get("model.replicas", "1") != "1":
        raise InputError("bench compares one replica with one bare engine. Remove model.replicas.")
    arms = _plan(settings, 1).arms
    if len(arms) > 1:
        raise InputError("bench takes one model and one value for each setting. Run it once for each.")
    return next(iter(models_of(arms).values()))


def _play_study(planned: Plan, folder: Path) -> tuple[RecordedWorkload, list[CallTiming]]:
    # A private cluster, since both engines must run on this machine.
    with environment({TRACE_VARIABLE: str(folder / "trace")}):
        outcome = execute(planned, folder / "run", Options(address="local"))
    if outcome.by_ctrl_c:
        raise KeyboardInterrupt
    if outcome.stopped:
        raise BenchStopped(outcome.stopped)
    trace = read_trace(folder / "trace")
    if not trace:
        raise BenchStopped("the engine answered no call.")
    workload = arrange(trace, parts.read(folder / "run", "calls", CALL_COLUMNS).to_pylist())
    return workload, [traced.timing for traced in trace]


def _play_bare(config: ModelConfig, workload: RecordedWorkload, folder: Path) -> list[CallTiming]:
    """Run the baseline in a process of its own, as a replica has."""
    given, timings, output = folder / "workload", folder / "timings", folder / "output"
    given.write_bytes(pickle.dumps((config, workload)))
    # Without -P, a user's scenarios.py in the current folder would hide our package.
    command = [sys.executable, "-P", "-m", "simulator.workflows.benchmarking.bare_engine", str(given), str(timings)]
    with output.open("wb") as file:
        process = psutil.Popen(command, env=engine_environment(), stdout=file, stderr=subprocess.STDOUT)
    # The engine must not outlive this command and keep its GPUs.
    watcher = cleanup.start_cleanup([process])
    try:
        process.wait()
    finally:
        cleanup.kill_all(cleanup.with_descendants([process]))
        watcher.kill()
        watcher.communicate()
    if not timings.exists():
        last_lines = output.read_text(errors="replace").splitlines()[-_LINES_OF_A_FAILURE:]
        raise BenchStopped("\n".join(["the bare engine failed. It said:", *last_lines]))
    return msgspec.json.decode(timings.read_bytes(), type=list[CallTiming])


def _figures(our_calls: Sequence[CallTiming], bare_calls: Sequence[CallTiming]) -> list[str]:
    ours, bare = throughput_of(our_calls), throughput_of(bare_calls)
    if not (ours and bare):
        raise BenchStopped("there were too few replies to time. Raise --episodes.")
    rows = [
        ("", "mindmeet", "bare vLLM"),
        ("Output tokens a second", f"{ours.tokens_per_second:,.1f}", f"{bare.tokens_per_second:,.1f}"),
        ("Prompt tokens from the cache", f"{ours.cached_share:.1%}", f"{bare.cached_share:.1%}"),
        ("Calls in the engine, on average", f"{ours.calls_in_engine:,.1f}", f"{bare.calls_in_engine:,.1f}"),
        ("Output tokens in all", f"{ours.output_tokens:,}", f"{bare.output_tokens:,}"),
    ]
    return [
        *(f"{name:<32}{first:>12}{second:>12}" for name, first, second in rows),
        "",
        f"mindmeet writes at {ours.tokens_per_second / bare.tokens_per_second:.1%} of the bare engine's speed.",
    ]
