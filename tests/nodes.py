"""Several real Ray nodes on one machine, all on loopback."""

import contextlib

import psutil

from simulator.runtime.on_ray import cleanup
from simulator.runtime.on_ray.clusters import local_cluster


@contextlib.contextmanager
def local_nodes(count):
    with local_cluster():
        import ray
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        # As ray.cluster_utils adds a node; its own Cluster would start a head that is not kept to loopback.
        earlier = set(psutil.Process().children())
        where = {"gcs_address": ray.get_runtime_context().gcs_address, "node_ip_address": "127.0.0.1"}
        ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
        joining = (RayParams(object_store_memory=10**8, **where, **ports) for _ in range(count - 1))
        nodes = [Node(each, head=False, shutdown_at_exit=False, spawn_reaper=False) for each in joining]
        started = set(psutil.Process().children()) - earlier
        try:
            yield ray
        finally:
            family = cleanup.with_descendants(started)
            for node in nodes:
                node.kill_all_processes(check_alive=False, wait=True)
            cleanup.kill_all(family)
