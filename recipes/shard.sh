#!/usr/bin/env bash
# Run COMMAND... as one task of several: it gets --shard K/N, and @rank@ and @gpu@ in its arguments are
# replaced. The numbers come from torchrun's variables, or from those of srun.
set -euo pipefail

if [[ -z ${RANK:-} && -n ${SLURM_STEP_ID:-} ]]; then
  RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
fi
command=("${@//@rank@/${RANK:-0}}")
exec "${command[@]//@gpu@/${LOCAL_RANK:-0}}" --shard "$((${RANK:-0} + 1))/${WORLD_SIZE:-1}"
