#!/bin/bash
# A sweep on one node of a SLURM cluster. With your Python environment active:
#
#   sbatch slurm/one-node.sbatch higgs-tune sweep xgb --data events.parquet --out runs/xgb
#
# The sweep uses the cores and the memory that the job is granted. A minute before the time limit it is
# interrupted, and submitting the same command again continues it. See docs/clusters.md.
#SBATCH --job-name=higgs-tune
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=4:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail
: "${1:?name the command to run after this script}"

export RAY_ADDRESS=local # never join the Ray of another job on this node
exec "$@"
