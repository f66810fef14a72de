# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# The guest's network interfaces.  Documentation/lab.md lists their addresses.

readonly RDMA_MTU=4200

prepare_network()
{
	# Looking for duplicates would keep IPv6 unusable for a second.
	echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
	# Interfaces that share a wire or a subnet must each speak for themselves.
	echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
	echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce
	echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
	[[ $hosts == 1 && $nic != rxe ]] || must "load virtio_net" modprobe virtio_net
}

join_other_guests()
{
	local number=$((host + 1))

	busybox hostname "lab$host"
	must "bring eth0 up" busybox ip link set eth0 up
	must "set the IPv4 address" busybox ip address add "192.0.2.$number/24" dev eth0
	must "set the IPv6 address" busybox ip address add "2001:db8::$number/64" dev eth0
}

# set_up_rdma_interface NAME ADAPTER
set_up_rdma_interface()
{
	local number=$((host + 1 + 50 * $2)) name=rdma$2

	busybox ip link set "$1" name "$name" mtu "$RDMA_MTU" &&
		echo 1 >"/proc/sys/net/ipv6/conf/$name/keep_addr_on_down" &&
		busybox ip address add "198.51.100.$number/24" dev "$name" &&
		busybox ip address add "2001:db8:1::$number/64" dev "$name" &&
		busybox ip link set "$name" up
}

# await_gids: ib_core learns of addresses in the background.
await_gids()
{
	local device try

	for device in /sys/class/infiniband/*; do
		for ((try = 0; try < 100; try++)); do
			if busybox grep -qs ':ffff:c633:' "$device"/ports/1/gids/? &&
				[[ $(<"$device/ports/1/state") == *ACTIVE ]]; then
				continue 2
			fi
			busybox sleep 0.1
		done
		report "fail ${device##*/} has not become active with its IPv4 address"
		finish
	done
}
