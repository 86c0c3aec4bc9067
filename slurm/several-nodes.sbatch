#!/bin/bash
# A sweep on a Ray cluster made of one job's nodes. With a Python environment active that all nodes can read:
#
#   sbatch slurm/several-nodes.sbatch python sweeps/xgb_grid.py --data events.parquet --out runs/xgb
#
# A minute before the time limit the sweep is interrupted, and submitting the same command again continues it.
# The nodes are exclusive because Ray's ports are fixed. See docs/clusters.md.
#SBATCH --job-name=higgs-tune
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=16G
#SBATCH --time=4:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail
: "${1:?name the command to run after this script}"

# Other users can reach these nodes, so the cluster gets a token of its own.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# Ray posts one usage report even with statistics off, so the report gets an address that leads nowhere.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere:
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID
unset RAY_ADDRESS

# Ray does not see the job's limits, so it is told of them.
start=(ray start --block --num-cpus="$SLURM_CPUS_ON_NODE")
if ((${SLURM_MEM_PER_NODE:-0})); then
  tenth=$((SLURM_MEM_PER_NODE * 1024 * 1024 / 10))
  start+=(--memory=$((6 * tenth)) --object-store-memory=$((3 * tenth)))
fi
step=(srun --cpus-per-task="$SLURM_CPUS_ON_NODE" --output=/dev/null --error="slurm-$SLURM_JOB_ID-ray.err" --open-mode=append)

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" "${start[@]}" --head --include-dashboard=false &
head=$!
address=$RAY_TMPDIR/ray/ray_current_cluster
until [[ -s $address ]]; do
  kill -0 $head 2>/dev/null || { echo "Ray did not start; see slurm-$SLURM_JOB_ID-ray.err" >&2; exit 1; }
  sleep 0.5
done

# The sweep does not wait for the workers, since nodes that join late get work.
workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers)); then
  "${step[@]}" --nodes=$workers --ntasks=$workers --exclude="$SLURMD_NODENAME" "${start[@]}" --address="$(<"$address")" &
fi

# The sweep finds the head by itself. SLURM ends Ray with the job.
exec "$@"
