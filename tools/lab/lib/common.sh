# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Names and helpers shared by the set-up and the runner.  The caller sets $lab.

checkout=${lab%/tools/lab}
cache=$(realpath -ms -- "${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ucx1}")
qemu_binary=$checkout/build/lab/qemu-system-x86_64
kernel_series=(6.1 6.12)

say()
{
	printf 'lab: %s\n' "$*" >&2
}

# is_one_of WORD CHOICE...
is_one_of()
{
	local word=$1 choice

	shift
	for choice; do
		[[ $word == "$choice" ]] && return 0
	done
	return 1
}
