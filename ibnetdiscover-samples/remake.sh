#!/bin/sh
# Makes every sample again: `lanewright generate` describes a fabric, ibsim simulates it, and the
# real ibnetdiscover dumps it. Needs lanewright on the PATH and the Debian packages ibsim-utils,
# libumad2sim0 and infiniband-diags. Usage: remake.sh [FOLDER]
set -eu
out=$(cd "${1:-$(dirname "$0")}" && pwd)
PATH=$PATH:/usr/sbin
work=$(mktemp -d)
simulator=
trap '[ -z "$simulator" ] || kill "$simulator"; rm -rf "$work"' EXIT
cd "$work"

# Starts a simulator of its own for the fabric on standard input.
simulate() {
    [ -z "$simulator" ] || kill "$simulator"
    export IBSIM_SOCKNAME="samples-$$-$1"
    cat > "$1.net"
    SIM_HOST=$(sed -n 's/^Ca[^"]*"\([^"]*\)".*/\1/p' "$1.net" | head -n 1)
    export SIM_HOST
    ibsim -s -n "$1.net" > "$1.log" 2>&1 < /dev/null &
    simulator=$!
    until grep -q "@$IBSIM_SOCKNAME:ctl" /proc/net/unix; do
        kill -0 "$simulator" || { cat "$1.log" >&2; simulator=; exit 1; }
        sleep 0.1
    done
}

dump() {
    file=$1
    shift
    ibsim-run ibnetdiscover "$@" > "$file"
    mv "$file" "$out/$file"
}

sample() {
    name=$1
    shift
    lanewright generate "$@" -o planned.topo
    simulate "$name" < planned.topo
    dump "$name.topo"
}

sample fat-tree fat-tree --radix 8 --levels 2 --rate HDR
dump fat-tree-grouped.topo -g
dump fat-tree-full.topo -f
dump fat-tree-ports.topo -p
sample fat-tree-3-levels fat-tree --radix 6 --levels 3
sample dragonfly dragonfly -p 2 -a 4 -h 2
sample dragonfly-plus dragonfly-plus -p 2 --leaves 3 --spines 3 -h 3 --groups 4
sample kns kns -k 4 -n 2 -p 2
sample irregular random --switches 16 --degree 4 -p 2

# The first tree with two uplinks lost and one at half the speed.
lanewright generate fat-tree --radix 8 --levels 2 --rate HDR --fail 6 -o planned.topo
sed -e '/^Switch.*"leaf2"/,/^$/ { /"spine1"/ s/4xHDR/4xEDR/; }' \
    -e '/^Switch.*"spine1"/,/^$/ { /"leaf2"/ s/4xHDR/4xEDR/; }' planned.topo > slow.topo
simulate damaged < slow.topo
dump fat-tree-damaged.topo
