# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2034,SC2154
# What the scripts that run stock programs share.

# Small queues: the defaults take seconds to fill under emulation.
export UCX_RC_RX_QUEUE_LEN=64 UCX_IB_RX_QUEUE_LEN=64 UCX_IB_RX_MAX_BATCH=8
export UCX_IB_RX_BUFS_GROW=64 UCX_IB_TX_BUFS_GROW=64 UCX_IB_SEG_SIZE=4160
export UCX_MODULES=ib,mlx5 UCX_NET_DEVICES=mlx5_0:1 UCX_WARN_UNUSED_ENV_VARS=n

# Whether a program has opened TCP port $port.
is_listening()
{
	local sockets pattern

	sockets=$(</proc/net/tcp)$(</proc/net/tcp6)
	printf -v pattern ':%04X 0+:0000 0A' "$port"
	[[ $sockets =~ $pattern ]]
}

# gid_index PATTERN: of the first adapter's RoCE v2 entry that matches.
gid_index()
{
	local directory=/sys/class/infiniband/mlx5_0/ports/1 index

	for index in {0..15}; do
		# shellcheck disable=SC2053
		if [[ $(<"$directory/gids/$index") == $1 &&
			$(<"$directory/gid_attrs/types/$index") == 'RoCE v2' ]]; then
			echo "$index"
			return
		fi
	done
	return 1
}

# The ping-pong programs choose no GID by themselves.
gid_option=()
[[ $LAB_NIC != roce ]] || gid_option=(-g "$(gid_index '*:ffff:*')")

over_ipv6()
{
	local gid_option=(-g "$(gid_index '2001:*')")

	"$@"
}

# rping has no TCP port to wait for.
is_listening_on_rdma()
{
	[[ $(rdma resource show cm_id) == *LISTEN* ]]
}
