# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What several guests need: a network, and a common start and end.

# add_own_link HOST
add_own_link()
{
	local mac

	printf -v mac '02:00:00:00:00:%02x' $(($1 + 1))
	qemu+=(
		-netdev 'hubport,id=guest,hubid=0'
		-device "virtio-net-pci,netdev=guest,mac=$mac,romfile="
	)
}

# add_trunk HOST: it has to precede the adapters.
add_trunk()
{
	qemu+=(
		-netdev 'hubport,id=trunk,hubid=0'
		-device "connectx-trunk,netdev=trunk,directory=${work//,/,,},host=$1,hosts=$hosts"
	)
}

# add_gate GUEST_DIRECTORY: guest/main waits for a line on this port.
add_gate()
{
	mkfifo "$1/gate"
	qemu+=(
		-chardev "pipe,id=gate,path=${1//,/,,}/gate"
		-device 'virtserialport,chardev=gate,nr=4'
	)
}

# open_gates WORD: once every guest has reported WORD or has stopped.
open_gates()
{
	local host

	for host in "${!guests[@]}"; do
		while ! grep -qx "$1" "${guests[host]}/verdict" &&
			kill -0 "${machines[host]}" 2>/dev/null; do
			sleep 0.05
		done
	done
	for host in "${!guests[@]}"; do
		# Opening it both ways does not wait for a QEMU that has gone.
		echo 1<>"${guests[host]}/gate"
	done
}

keep_in_step()
{
	open_gates ready
	open_gates idle
}
