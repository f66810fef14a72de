# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2034
# What the scripts that run Debian's programs on libucp.so.0 share.

readonly LIMIT=60
readonly root=$PWD

export LD_LIBRARY_PATH=$root/build/lib/ucp UCX_LOG_LEVEL=info
# Looking for GPUs and displays takes seconds here.
export HWLOC_PLUGINS_PATH=/nonexistent HWLOC_COMPONENTS=-pci,-linuxio
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

readonly yielding=(env "LD_PRELOAD=$root/build/tests/clients/yield.so")
# Without the last three, ranks of one host would find ways round the adapter.
readonly openmpi_options=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1
	--mca pml ucx --mca osc ucx --mca btl self --mca coll ^sm --mca mtl ^ofi)

work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
count=0
failures=0

# counted WHAT...: sums these counters over the workers of ucx1 that have closed in ./log.
counted()
{
	local IFS='|'

	grep -a 'ucx1 INFO worker closed' log | cut -d ';' -f 1 | grep -oE "[0-9]+ ($*)" |
		awk '{ sum += $1 } END { print sum + 0 }'
}

# at_least NUMBER WHAT...
at_least()
{
	local total

	total=$(counted "${@:2}")
	((total >= $1)) || { echo "ucx1 counted $total of ${*:2}, not $1" && false; }
}

# traffic: a line for each of those workers, with all that it has received, and with what it has
# sent and received in shared memory.
traffic()
{
	local shared='in shared memory ([0-9]+) sent, ([0-9]+) received'

	sed -nE "s/.*worker closed: .* ([0-9]+) received, .*; $shared.*/\1 \2 \3/p" log
}

# only_shared_memory WORKERS: so many have sent in it, and none has received otherwise.
only_shared_memory()
{
	traffic | awk -v least="$1" '{ senders += $2 > 0; others += $1 - $3 }
		END { exit senders < least || others }' && return
	echo "not all traffic was in shared memory, or fewer than $1 workers have sent"
	return 1
}

report()
{
	count=$((count + 1))
	if [[ $1 == ok ]]; then
		echo "ok $count $2"
		return
	fi
	failures=$((failures + 1))
	tail -n 30 log | cut -c -200 | sed 's/^/# /'
	echo "not ok $count $2"
}

# check NAME COMMAND...: the command's output goes to ./log, where it may read it too.
check()
{
	[[ $1 =~ ${UCX1_TEST_ONLY:-.} ]] || return 0
	: >log
	if "${@:2}" >>log 2>&1 </dev/null; then
		report ok "$1"
	else
		report failed "$1"
	fi
}

finish()
{
	echo "1..$count"
	exit $((failures > 0))
}

# netpipe_is_intact LAUNCHER... PROGRAM: up to sizes that go by rendezvous.
netpipe_is_intact()
{
	timeout --kill-after 5 "$LIMIT" "$@" -i -u 1100000 -n 2 &&
		grep -aq '1048577 bytes .*Integrity check passed' log &&
		! grep -aqi 'integrity check failed' log && at_least 160 received
}

# netpipe LAUNCHER... PROGRAM: through the adapter.
netpipe()
{
	netpipe_is_intact "$@" && at_least 2 gets && ! grep -aqE 'in shared memory [1-9]' log
}
