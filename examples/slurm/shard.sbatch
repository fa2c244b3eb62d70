#!/bin/sh
# One shard of a campaign, as a task of a job array. Usage: sbatch --array=0-7 shard.sbatch CAMPAIGN_FILE FOLDER
#SBATCH --job-name=bitstorm
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=1
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# With exec, Slurm's signals reach bitstorm itself. A requeued task finds its folder and resumes.
exec bitstorm run "$1" --shard auto --out "$2/shards/$SLURM_ARRAY_TASK_ID"
