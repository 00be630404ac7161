"""Three real Ray nodes, each in a network namespace with no route out and no sight of the others' files."""

import asyncio
import contextlib
import ctypes
import importlib.util
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import jsonschema
import psutil
import pytest
import yaml

from simulator import Study, load
from simulator.runtime.backend import Node
from simulator.runtime.calls.queues import queues_for
from simulator.runtime.options import Options
from simulator.runtime.replicas.load_schedule import Phase
from simulator.runtime.topology import Topology
from simulator.study.plan import models_of, plan
from tests.conftest import KEY, MINDMEET, ROOT, column, rows
from tests.jobs import wait_until
from tests.server import Server

pytestmark = pytest.mark.slow

RAY = str(Path(MINDMEET).with_name("ray"))
HEAD = "10.77.0.1"
on_a_cluster = pytest.mark.skipif(
    not (os.geteuid() == 0 and shutil.which("ip") and importlib.util.find_spec("opencensus")),
    reason="needs root, iproute2 and the `cluster` extra",
)


def test_cluster_yaml_fits_rays_schema_and_has_a_cpu_head_and_multi_gpu_workers():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    schema = Path(importlib.util.find_spec("ray").origin).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(config, json.loads(schema.read_text()))
    workers = config["available_node_types"]
    assert all(re.fullmatch("ami-[0-9a-f]{17}", kind["node_config"]["ImageId"]) for kind in workers.values())
    assert "GPU" not in workers.pop(config["head_node_type"])["resources"]
    assert all(kind["resources"]["GPU"] > 1 and kind["min_workers"] == 0 for kind in workers.values())
    assert sum(kind["max_workers"] for kind in workers.values()) == config["max_workers"]


def test_pools_follow_the_nodes_and_the_work():
    def topology(**study):
        arms = plan(Study(scenario="deadlock", **study)).arms
        return Topology(arms, Phase([0], {}), queues_for(models_of(arms), Options(max_in_flight=128)), on_ray=True)

    nodes = [Node("head", 0), Node("a", 8), Node("b", 4)]
    assert topology(players="grim").group_nodes(nodes, 1) == ["a"]
    assert topology(players="grim").group_nodes(nodes, 100) == ["a", "b", "a"]
    assert sorted(topology(players="grim").group_nodes(nodes, 10_000)) == ["a"] * 8 + ["b"] * 4
    assert topology(model="openai/m").group_nodes(nodes, 10_000) == ["a", "b"]
    assert topology(model="openai/m").gateway_nodes("gateway", nodes, 10_000) == ["a", "b", "a"]
    here = topology(model="openai/m", set={"model.base_url": "http://localhost:8000/v1"})
    assert here.gateway_nodes("gateway", nodes, 10_000) == ["head"]


def ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True).stdout


class Cluster:
    def __init__(self):
        self.names = [f"mm{os.getpid()}-{node}" for node in range(3)]
        self.root = Path(tempfile.mkdtemp(prefix="mm-", dir="/tmp"))  # Short, for the sake of Ray's sockets.
        # Without this file in HOME, the head would ask for cloud metadata.
        (self.root / "ray_bootstrap_config.yaml").write_text("{}")
        self.settings = {
            "HOME": str(self.root),
            "PATH": f"{Path(RAY).parent}:{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_enable_metrics_collection": "0",
            "PYTHONPATH": str(ROOT / "tests/stand_in_vllm"),
            "STAND_IN_LOG": f"{self.root}.log",
        }

    def clean_up_with(self, cleanup):
        cleanup.callback(shutil.rmtree, self.root)
        cleanup.callback(Path(self.settings["STAND_IN_LOG"]).unlink, missing_ok=True)
        for node, name in enumerate(self.names):
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", name])
            cleanup.callback(self.kill, node)

    def wire(self):
        head = self.names[0]
        for name in self.names:
            ip(f"netns add {name}")
            ip(f"-n {name} link set lo up")
        for command in ("link add hub type bridge", f"addr add {HEAD}/24 dev hub", "link set hub up"):
            ip(f"-n {head} {command}")
        for node, name in list(enumerate(self.names))[1:]:
            ip(f"-n {head} link add to{node} type veth peer name up0 netns {name}")
            ip(f"-n {head} link set to{node} master hub up")
            ip(f"-n {name} addr add 10.77.0.{node + 1}/24 dev up0")
            ip(f"-n {name} link set up0 up")

    def on(self, node, *command):
        # A worker's mount hides the study, the run folder and the head's Ray folder.
        hidden = f"mount -t tmpfs none {self.root} && " if node else ""
        return ["ip", "netns", "exec", self.names[node], "sh", "-c", f'{hidden}exec "$@"', "sh", *map(str, command)]

    def start(self, node, *flags, **settings):
        role = [f"--address={HEAD}:6379", "--num-gpus=1"] if node else ["--head", f"--temp-dir={self.root}/ray"]
        size = ["--num-cpus=1", "--object-store-memory=100000000", "--include-log-monitor=false"]
        command = self.on(node, RAY, "start", *role, *size, *flags, f"--node-ip-address=10.77.0.{node + 1}")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(command, env=os.environ | self.settings | settings, cwd="/", check=True, **quiet)

    def processes(self, node):
        """We made the namespace, so whatever is in it is ours."""
        found = []
        for pid in map(int, ip(f"netns pids {self.names[node]}").split()):
            with contextlib.suppress(psutil.Error):
                found += [psutil.Process(pid)] if pid != os.getpid() else []
        return found

    def kill(self, node):
        for process in self.processes(node):
            with contextlib.suppress(psutil.Error):
                process.kill()

    def serve(self):
        """A thread stays in the namespace that it was started in."""
        enter = ctypes.CDLL(None).setns
        with Path("/proc/self/ns/net").open() as home, Path("/run/netns", self.names[0]).open() as head:
            assert enter(head.fileno(), 0) == 0
            try:
                return Server(HEAD)
            finally:
                assert enter(home.fileno(), 0) == 0


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    with contextlib.ExitStack() as cleanup:
        cluster.clean_up_with(cleanup)
        cluster.wire()
        cluster.server = cluster.serve()
        cleanup.callback(cluster.server.close)
        (cluster.root / "study").mkdir()
        monkeypatch.chdir(cluster.root / "study")
        for name, text in FILES.items():
            Path(name).write_text(text)
        cluster.start(0)
        cluster.start(1)
        yield cluster


FILES = {
    "game.py": """
import os
from pathlib import Path
from actors import Choice
from scenarios import Scenario

class Game(Scenario):
    brief: Path

    def rules(self, seat):
        return self.brief.read_text()

    async def play(self, table):
        import late

        for _ in range(12):
            print(os.readlink("/proc/self/ns/net"))
            moves = await table.choose("Which?", Choice("a", "b"))
            table.end_round([late.POINTS[move] for move in moves])
""",
    "late.py": "POINTS = {'a': 1, 'b': 2}",
    "brief.txt": "Only the driver's machine has these rules.",
}
GAME = ["game.py:Game", "--set", "brief=brief.txt", "--seeds", "24"]


@on_a_cluster
def test_a_run_spreads_grows_and_outlives_a_node(cluster, start, play, server):
    undisturbed = rows(play("game.py:Game", seeds=24, set={"brief": "brief.txt"}))
    far, allowed = cluster.server, [60]

    async def gated(call):
        while call.number >= allowed[0]:
            await asyncio.sleep(0.05)

    def senders():
        return {call.sender for call in far.calls}

    far.script = gated
    how = ["--model", "openai/scripted", "--base-url", far.url, "--address", f"{HEAD}:6379", "--rpm", "1200"]
    command = cluster.on(0, MINDMEET, "run", *GAME, *how, "--max-in-flight", "96", "--out", "out")
    job = start(*command, **cluster.settings, OPENAI_API_KEY=KEY)
    wait_until(lambda: len(far.calls) > allowed[0])
    cluster.start(2)
    wait_until(lambda: sum(process.name().startswith("ray::RayWorker") for process in cluster.processes(2)) >= 3)
    allowed[0] = 200
    wait_until(lambda: len(far.calls) > allowed[0])
    cluster.kill(1)
    allowed[0] = 10**6
    assert job.finish() == 0
    assert "went with its node" in job.err
    assert rows(load("out")) == undisturbed
    assert len(set(re.findall(r"net:\[\d+\]", job.err))) == 3
    assert len(senders()) > 1
    assert {call.headers["Authorization"] for call in far.calls} == {f"Bearer {KEY}"}
    repeated = len(far.calls) - len(undisturbed["calls"])
    assert 0 <= repeated <= 48
    assert not any(KEY.encode() in path.read_bytes() for path in cluster.root.rglob("*") if path.is_file())

    wrong = start(*command[:-1], "other", **cluster.settings | {"RAY_AUTH_TOKEN": "0" * 64}, OPENAI_API_KEY=KEY)
    assert wrong.finish() == 2
    assert "needs its token" in wrong.err.splitlines()[-1]


@on_a_cluster
def test_a_submitted_job_takes_the_gpu_of_a_new_node_loses_its_first_and_keeps_its_results(cluster, start):
    def loads():
        log = Path(cluster.settings["STAND_IN_LOG"])
        return log.read_text().count('"load"') if log.exists() else 0

    submit = [RAY, "job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", ".", "--"]
    job = start(*cluster.on(0, *submit, "mindmeet", "run", *GAME, "--model", "vllm/pair"), **cluster.settings)
    wait_until(lambda: loads() == 1 or job.process.poll() is not None)
    cluster.start(2)
    wait_until(lambda: loads() == 2 or job.process.poll() is not None)
    cluster.kill(1)
    assert job.finish() == 0, job.out
    results = load(cluster.root / "runs/Game")
    assert (column(results.episodes, "status"), results.calls.num_rows) == (["ok"] * 24, 24 * 24)


@on_a_cluster
@pytest.mark.parametrize("version", [1, 2])
def test_a_cluster_without_gpus_asks_its_autoscaler_and_waits(start, version):
    """Ray's own autoscaler, with its provider of fake nodes, which are processes on the head."""
    cluster, head_id = Cluster(), "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
    provider = {"type": "fake_multinode", "use_node_id_as_ip": True, "head_node_id": head_id, "launch_multiple": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    worker = {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, "min_workers": 0, "max_workers": 1}
    kinds = {"ray.head.default": {"resources": {"CPU": 1}, "max_workers": 0}, "gpu": worker}
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config = {"cluster_name": "fake", "max_workers": 1, "provider": provider, "auth": {}, "file_mounts": {}}
    config |= {"available_node_types": {name: kind | {"node_config": {}} for name, kind in kinds.items()}}
    config |= {"head_node_type": "ray.head.default", "cluster_synced_files": [], "idle_timeout_minutes": 5}
    (cluster.root / "scaling.yaml").write_text(json.dumps(config | {f"{name}_commands": [] for name in commands}))
    scaling = {
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": str(version - 1),
    }
    scaling |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), head_id)
    # Ray's wheel lacks that provider's file of defaults, which the second version reads.
    (cluster.root / "sitecustomize.py").write_text(
        "import sys\n"
        "if any(each.endswith('monitor.py') for each in sys.orig_argv):\n"
        "    from ray.autoscaler._private.providers import _DEFAULT_CONFIGS\n"
        f"    _DEFAULT_CONFIGS['fake_multinode'] = lambda: '{cluster.root}/scaling.yaml'\n"
    )
    scaling["PYTHONPATH"] = f"{cluster.root}:{cluster.settings['PYTHONPATH']}"
    run = [MINDMEET, "run", "deadlock", "--model", "vllm/m", "--set", "rounds=1", "--address", f"{HEAD}:6379"]
    with contextlib.ExitStack() as cleanup:
        cluster.clean_up_with(cleanup)
        cluster.wire()
        cluster.start(0, f"--autoscaling-config={cluster.root}/scaling.yaml", **scaling)
        job = start(*cluster.on(0, *run, "--out", "grown"), **cluster.settings)
        assert job.finish(timeout=60) == 0, job.err
        assert "The autoscaler has been asked" in job.err
        assert column(load("grown").episodes, "status") == ["ok"]
        too_large = ["--set", "model.tensor_parallel=2", "--set", "model.placement_timeout=2"]
        job = start(*cluster.on(0, *run, *too_large), **cluster.settings)
        assert (job.finish(), "had none within 2 s" in job.err) == (1, True)
