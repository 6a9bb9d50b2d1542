#!/usr/bin/env bash
# Trains on two nodes, and goes back into the queue at each time limit until training is done.
# deepspeech-tf must be on PATH, and both folders on a file system that the nodes share.
#
# usage: sbatch [options] docker/train.sbatch CORPUS_FOLDER CHECKPOINT_FOLDER [more train flags]
#
#SBATCH --job-name=deepspeech
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=4:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -u
corpus=${1:?give the folder that holds train.csv and dev.csv}
checkpoints=${2:?give a folder for the checkpoints}
shift 2

# On scancel or preemption, stay until the workers have saved.
trap : TERM

last_logged() { tail -n 1 "$checkpoints/metrics.jsonl" 2>/dev/null; }
logged_before=$(last_logged)

# Jobs that share a node need ports of their own. The first worker to exit must not take down one
# that is still saving. Some Slurm releases do not hand --cpus-per-task on to srun.
srun --kill-on-bad-exit=0 --wait=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  deepspeech-tf train \
  --flagfile=ds2_small \
  --train_files="$corpus/train.csv" \
  --dev_files="$corpus/dev.csv" \
  --checkpoint_dir="$checkpoints" \
  --batch_size=256 \
  --worker_port=$((20000 + SLURM_JOB_ID % 10000)) \
  "$@"
status=$?

# 143 means stopped and saved. A job that is no longer running was cancelled, and stays so, or was
# preempted, and Slurm requeues it.
state=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)
if [ "$status" -eq 143 ] && [ "$state" = RUNNING ]; then
  if [ "$(last_logged)" = "$logged_before" ]; then
    echo "error: stopped before any step was logged, so not requeued: raise --time." >&2
    exit 1
  fi
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
