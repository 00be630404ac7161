#!/usr/bin/env bash
# Starts a Ray cluster within a Slurm allocation, and runs a study on it. With mindmeet's environment active:
#
#     sbatch --nodes=2 --gpus-per-node=4 examples/slurm.sbatch STUDY.toml --out runs/NAME
#
# What follows the script's name goes to `mindmeet run`. Near its time limit the job requeues itself, and resumes.
# The memory below is for each node, and suits a 70B model, whose 140 GB of weights pass through it as they load.
# Each replica keeps two processes busy, and the games need CPUs too. Without GPUs, write --cpus-per-task=8 instead.
#
#SBATCH --job-name=mindmeet
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-gpu=4
#SBATCH --mem=256G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Other jobs may share these nodes, so the token, the ports and the temporary folder are this job's own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
export cpus=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
unset RAY_ADDRESS SLURM_CPUS_PER_GPU
export private=/tmp/mm-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head_name=$(scontrol show node "${nodes[0]}" | grep -oP 'NodeAddr=\K\S+')
head_ip=$(getent ahostsv4 "$head_name" | awk 'NR == 1 { print $1 }')
free_port() { python -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])'; }
address=$head_ip:$(free_port) client_port=$(free_port)
export address client_port

head_is_up() { (exec 3<>"/dev/tcp/${address/://}") 2>/dev/null; }

# One task on each node. Left to itself, Ray would claim all of a node's cores, GPUs and memory.
start_node() {
  local role=(--address="$address")
  mkdir -m 700 -p "$private"
  if [ "$SLURM_NODEID" = 0 ]; then
    role=(--head --node-ip-address="${address%:*}" --port="${address##*:}" --temp-dir="$private"
      --include-dashboard=false --ray-client-server-port="$client_port")
    # Unless it finds this file in HOME, a head asks cloud metadata addresses where it is. Caches stay where they were.
    echo '{}' >"$private/ray_bootstrap_config.yaml"
    export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} HOME=$private
  else
    until head_is_up; do sleep 1; done
  fi
  trap 'rm -rf "$private"' EXIT
  ray start "${role[@]}" --block --disable-usage-stats \
    --num-cpus="$cpus" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
    --memory=$((SLURM_MEM_PER_NODE << 20)) --object-store-memory=$((512 << 20)) \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >/dev/null &
  # `ray stop` would end other jobs' Ray too. A signal to our own process ends just this one.
  trap 'kill $!; wait' TERM INT
  wait $!
}
export -f start_node head_is_up
srun --overlap --ntasks="${#nodes[@]}" --ntasks-per-node=1 --cpus-per-task="$cpus" bash -c start_node &
cluster=$!
trap 'scancel --signal=TERM "$SLURM_JOB_ID" 2>/dev/null; wait "$cluster" || true' EXIT

for _ in {1..300}; do head_is_up && break || sleep 1; done
head_is_up || { echo "Ray's head did not start; its output is above." >&2; exit 1; }
timeout 600 python - "$address" "${#nodes[@]}" <<'PYTHON'
import sys, time, ray

ray.init(address=sys.argv[1], logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
PYTHON

mindmeet run "$@" --address "$address" &
run=$!
trap 'kill $run; wait $run || true; scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'kill $run; wait $run' TERM
wait $run
