# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Whether a run counts.  The guest has to say so, in lines of its own channel:
#
#   exit STATUS    the command has ended
#   fail REASON    something is wrong with the guest
#   done           every check has run
#
# so that a guest which dies or falls silent has failed.

kernel_complaints='^\[[ 0-9.]+\] +(WARNING:|BUG[: ]|kernel BUG|Oops|general protection fault'
kernel_complaints+='|Kernel panic|UBSAN:|watchdog: BUG|INFO: task .* blocked|rcu: INFO:'
kernel_complaints+='|DMAR: .*fault (status|addr|reason)|.*: page allocation failure|Out of memory)'

# show_log TITLE: the input, if there is any.
show_log()
{
	awk -v title="$1" 'NR == 1 { print "---- " title " ----" } { sub(/\r$/, ""); print }' >&2
}

# The first complaint is the one that matters; without one, the end is.
console_excerpt()
{
	grep -aE -m 1 -B 30 -A 90 "$kernel_complaints" "$1" || tail -n 40 "$1"
}

show_logs()
{
	((!verbose)) || return 0
	console_excerpt "$1/kernel.log" | show_log "kernel log (--verbose shows all)"
	tail -n 40 "$1/qemu.log" | show_log "QEMU and adapter log (--verbose shows all)"
}

# Print each reason why the run does not count.
list_failures()
{
	sed -n 's/^fail //p' "$1/verdict"
	grep -aE -m 1 "$kernel_complaints" "$1/kernel.log" |
		sed 's/\r$//; s/^[^]]*] */the kernel complained: /' || true

	if timed_out; then
		echo "timed out after $timeout seconds"
	elif ((machine_status)); then
		echo "QEMU failed with status $machine_status"
	elif ! grep -qx 'done' "$1/verdict"; then
		echo "the guest stopped without a verdict"
	fi
}

timed_out()
{
	# 137 is a QEMU so stuck that it had to be killed.
	((machine_status == 124 || (machine_status == 137 && SECONDS >= timeout)))
}

# judge GUEST_DIRECTORY: returns the run's status.
judge()
{
	local failures failure status

	mapfile -t failures < <(list_failures "$1")
	status=$(sed -n 's/^exit //p' "$1/verdict")
	# A failing command is no failure of the lab: its streams stay its own.
	[[ ${#failures[@]} -gt 0 ]] || return "$status"

	show_logs "$1"
	[[ -z $status ]] || say "the command exited with status $status, but the run failed:"
	for failure in "${failures[@]}"; do
		say "$failure"
	done
	timed_out && return "$EXIT_TIMEOUT"
	return "$EXIT_LAB"
}
