# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# The drivers for --nic ib and --nic roce, and the leaks that the adapter can see.

load_drivers()
{
	must "load mlx5_core" modprobe mlx5_core
	if ((nics)) && [[ -x $labctl ]]; then
		must "count the adapter's objects" save_objects /run/lab/objects-before
	fi
	must "load mlx5_ib" modprobe -a ib_uverbs mlx5_ib
	[[ $nic == roce ]] || return 0

	must "set up the adapters' interfaces" set_up_interfaces
	await_gids
	keep_interfaces_up &
	disown
}

# Adapters are numbered in the order of their PCI addresses.
set_up_interfaces()
{
	local function interface adapter=0

	for function in /sys/bus/pci/drivers/mlx5_core/0*; do
		for interface in "$function"/net/eth*; do
			set_up_rdma_interface "${interface##*/}" "$adapter" || return
		done
		adapter=$((adapter + 1))
	done
}

# An adapter that comes back after a reset or a removal has a new interface.
keep_interfaces_up()
{
	busybox mkfifo /run/lab/idle
	# Reading with a timeout sleeps without starting a process.
	until read -rt 0.2 <>/run/lab/idle; do
		set_up_interfaces 2>/dev/null
	done
}

# save_objects PREFIX: a file for each adapter.
save_objects()
{
	local adapter

	for ((adapter = 0; adapter < nics; adapter++)); do
		"$labctl" -a "$adapter" objects >"$1.$adapter" || return
	done
}

# compare_objects ADAPTER: mlx5_core keeps the event queues it makes on demand.
compare_objects()
{
	local -A before
	local name number

	while read -r name number; do
		before[$name]=$number
	done <"/run/lab/objects-before.$1"
	while read -r name number; do
		if [[ $name != eq ]] && ((number > before[$name])); then
			report "fail leak in adapter $1: $name went from ${before[$name]} to $number"
		fi
	done <"/run/lab/objects-after.$1"
}

# mlx5_ib makes objects on first use and fills caches in the background, so
# the counts mean something only while it is not loaded.
check_objects()
{
	local adapter interface

	if [[ ! -x $labctl ]]; then
		report "fail cannot look for leaks without $labctl; run 'make lab'"
		return
	fi
	[[ ! -d /sys/module/mlx5_ib ]] || must "unload mlx5_ib" rmmod mlx5_ib
	for interface in /sys/class/net/rdma?; do
		must "take ${interface##*/} down" busybox ip link set "${interface##*/}" down
	done
	must "count the adapter's objects" save_objects /run/lab/objects-after
	for ((adapter = 0; adapter < nics; adapter++)); do
		compare_objects "$adapter"
	done
}
