#!/bin/sh
# Joins the shards in FOLDER. It needs no GPU. Usage: sbatch merge.sbatch FOLDER
#SBATCH --job-name=bitstorm-merge
#SBATCH --time=1:00:00

exec bitstorm merge "$1"/shards/* --out "$1/results"
