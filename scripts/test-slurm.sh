#!/usr/bin/env bash
# Runs examples/slurm on a real Slurm of one node, which this script starts on loopback and stops again.
# One task is requeued on its way, and the merged results must equal those of a single process.
# Usage, as root on Debian: scripts/test-slurm.sh [BITSTORM_BINARY]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
binary=$(realpath "${1:-$root/target/release/bitstorm}")
fail() {
    echo "test-slurm: $1" >&2
    exit 1
}
[ "$(id -u)" = 0 ] || fail "slurmd needs root"
command -v slurmd >/dev/null && command -v slurmctld >/dev/null && command -v sbatch >/dev/null ||
    "$root/scripts/install.sh" "This test needs Slurm" slurm-wlm

# The daemons listen on the address of the host's name.
host=$(hostname -s)
address=$(getent ahostsv4 "$(hostname)" | awk '{ print $1; exit }')
[[ $address == 127.* ]] || fail "$(hostname) must resolve to a loopback address, but is $address"
port=${SLURM_TEST_PORT:-16817}

work=$(mktemp -d)
chmod 755 "$work"
daemons=()
stop() {
    local status=$?
    [ "$status" = 0 ] || tail -n 20 "$work"/*.log "$work"/campaign/logs/* >&2 || true
    timeout 5 scancel --partition=test 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
export SLURM_CONF=$work/slurm.conf
trap stop EXIT

# `await` polls for up to five minutes until a command succeeds.
await() {
    local deadline=$((SECONDS + 300))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*"
        sleep 0.2
    done
}

mkdir "$work/state" "$work/spool" "$work/bin"
ln -s "$binary" "$work/bin/bitstorm"
export PATH=$work/bin:$PATH
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host($address)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$work/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=$host NodeAddr=$address CPUs=2 Gres=gpu:2
PartitionName=test Nodes=$host Default=YES State=UP
CONF
# Two stand-ins for GPUs, so that the example's request for one is granted.
printf 'Name=gpu File=/dev/%s\n' null zero >"$work/gres.conf"

mungekey --create --keyfile="$work/munge.key"
munged --foreground --key-file="$work/munge.key" --socket="$work/munge.socket" --pid-file="$work/munged.pid" \
    --seed-file="$work/munged.seed" >"$work/munged.log" 2>&1 &
daemons+=($!)
await test -S "$work/munge.socket"
slurmctld -D >"$work/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N "$host" >"$work/slurmd.log" 2>&1 &
daemons+=($!)
node_is_idle() { [ "$(sinfo --noheader --format=%t)" = idle ]; }
await node_is_idle

cd "$work"
# One thread of the reference engine takes seconds over a shard on any machine, which leaves time to requeue it.
export RAYON_NUM_THREADS=1
cat >campaign.toml <<TOML
model = "$root/models/lenet5.onnx"
data = "$root/models/digits-images.idx.gz"
limit = 10
margin = "2%"
device = "cpu"
TOML
"$root/examples/slurm/submit.sh" campaign.toml campaign 3

# Task 0 goes back into the queue as soon as it has journalled something.
journal_has_grown() { [ "$(stat -c %s campaign/shards/0/journal.bin)" -gt 4000 ]; }
await journal_has_grown
scontrol requeue "$(squeue --noheader --name=bitstorm --format=%F | head -n 1)_0"

queue_is_empty() { [ -z "$(squeue --noheader)" ]; }
await queue_is_empty
grep resuming campaign/logs/shard-0.log || fail "the requeued task did not resume"
cat campaign/logs/merge.log
bitstorm run campaign.toml --out whole >/dev/null
cmp whole/faults.csv campaign/results/faults.csv
echo "Three tasks, one of them requeued, gave the same faults.csv as one process."
