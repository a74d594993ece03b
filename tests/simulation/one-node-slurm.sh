#!/bin/sh
# Starts munge and a one-node Slurm in ./slurm, and runs its arguments against them.
# It is meant for private network, host name and process namespaces: the daemons then see
# nothing but their own loopback, and end with this script.
set -e
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
# Slurm resolves no name on a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
home=$PWD/slurm
mkdir -p "$home/state" "$home/spool"
(umask 077 && head -c 1024 /dev/urandom > "$home/munge.key")
export SLURM_CONF="$home/slurm.conf"
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/pgid
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES State=UP
END
munged --force --key-file="$home/munge.key" --socket="$home/munge.socket" --pid-file="$home/munged.pid" \
    --log-file="$home/munged.log" --seed-file="$home/munged.seed"
slurmctld -c
slurmd
for _ in $(seq 30); do
    [ "$(timeout 1 sinfo --noheader --format=%t 2>/dev/null)" = idle ] && exec "$@"
    sleep 0.5
done
tail -n 20 "$home"/*.log >&2
exit 3
