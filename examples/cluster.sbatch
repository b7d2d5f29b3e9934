#!/usr/bin/env bash
#SBATCH --job-name=rankfold --nodes=8 --exclusive --time=01:00:00
# Starts a cluster in the allocation, runs one job on it, and stops it. All paths must be on shared storage.
#
#     sbatch cluster.sbatch merge captures/ --format parquet -d out
set -euo pipefail

# The secret travels in the environment, so no other user sees it in a list of processes.
RANKFOLD_CLUSTER_TOKEN=$(head -c 32 /dev/urandom | base64)
export RANKFOLD_CLUSTER_TOKEN
logs=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$logs"' EXIT

# wait_for_lines FILE COUNT
wait_for_lines() {
    for _ in {1..120}; do
        [ "$(grep -c listening "$1")" -lt "$2" ] || return 0
        sleep 0.5
    done
    echo "the cluster did not start" >&2 && return 1
}

touch "$logs/scheduler" "$logs/executors"
rankfold cluster scheduler --listen "$(hostname):0" >"$logs/scheduler" &
wait_for_lines "$logs/scheduler" 1
scheduler=$(awk '{ print $NF }' "$logs/scheduler")

# shellcheck disable=SC2016 # Each node fills in its own name.
srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" --export=ALL \
    sh -c 'exec rankfold cluster executor --scheduler "$0" --listen "$(hostname)"' "$scheduler" >"$logs/executors" &
wait_for_lines "$logs/executors" "$SLURM_JOB_NUM_NODES"

rankfold "$@" --cluster "$scheduler"
