#!/bin/bash
# Runs a landrace command as a Slurm job, on one node or several. With landrace on your PATH:
#   sbatch --nodes 2 --gpus-per-node 4 cluster/slurm.sbatch search DATA --out RUN --budget 20h
# Options before the script's name override those below. RUN must be where every node can write.
#SBATCH --job-name=landrace
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@90
set -u

command=(landrace "$@")
if ((SLURM_JOB_NUM_NODES > 1)); then
  # Other users can reach these nodes' ports, so the cluster has a token of its own.
  export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1):$((20000 + SLURM_JOB_ID % 10000))
  command=(landrace slurm-node "$head" "$@")
fi

# A requeued job runs the same command, which resumes. Slurm itself requeues a pre-empted one.
out_of_time=
trap 'out_of_time=1; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --kill-on-bad-exit=1 \
  --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${command[@]}" &
step=$!
# A signal ends the wait, but not the step.
while wait $step; status=$?; kill -0 $step 2>/dev/null; do :; done

# A job whose whole time goes on starting up would otherwise be requeued for ever.
if [[ $out_of_time ]] && ((status != 0 && ${SLURM_RESTART_COUNT:-0} < 100)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
