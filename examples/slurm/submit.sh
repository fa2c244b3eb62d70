#!/bin/sh
# Submits a campaign as a job array, and the merge that follows it. Usage: submit.sh CAMPAIGN_FILE FOLDER SHARDS
# Submit it again after a failure or a time limit: finished shards end at once, and the others resume.
set -eu
here=$(dirname "$0")
campaign=$1 folder=$2 shards=$3
mkdir -p "$folder/logs"

array=$(sbatch --parsable --array="0-$((shards - 1))" --output="$folder/logs/shard-%a.log" \
    "$here/shard.sbatch" "$campaign" "$folder")
array=${array%%;*}
# After any end, since merge names the shards that did not finish.
merge=$(sbatch --parsable --dependency="afterany:$array" --output="$folder/logs/merge.log" \
    "$here/merge.sbatch" "$folder")
echo "Shards: job $array. Merge: job ${merge%%;*}. The results will be in $folder/results."
