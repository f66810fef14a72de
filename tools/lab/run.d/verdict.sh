# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Whether a run counts.  The guest has to say so, in lines of its own channel:
#
#   ready, idle    it waits for the other guests, before and after the command
#   exit STATUS    the command has ended
#   fail REASON    something is wrong with the guest
#   done           every check has run
#
# so that a guest which dies or falls silent has failed.

# QEMU's status after the knob power_off.
readonly POWERED_OFF=80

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

# show_logs GUEST_DIRECTORY TITLE_PREFIX
show_logs()
{
	((!verbose)) || return 0
	console_excerpt "$1/kernel.log" | show_log "${2}kernel log (--verbose shows all)"
	tail -n 40 "$1/qemu.log" | show_log "${2}QEMU and adapter log (--verbose shows all)"
}

# Print each reason why the run does not count.
list_failures()
{
	sed -n 's/^fail //p' "$1/verdict"
	grep -aE -m 1 "$kernel_complaints" "$1/kernel.log" |
		sed 's/\r$//; s/^[^]]*] */the kernel complained: /' || true

	if timed_out; then
		echo "timed out after $timeout seconds"
	elif ((machine_status == POWERED_OFF)); then
		any_guest_stayed_on || echo "every guest was powered off, so none gave a verdict"
	elif ((machine_status)); then
		echo "QEMU failed with status $machine_status"
	elif ! grep -qx 'done' "$1/verdict"; then
		echo "the guest stopped without a verdict"
	fi
}

any_guest_stayed_on()
{
	local status

	for status in "${machine_statuses[@]}"; do
		((status == POWERED_OFF)) || return 0
	done
	return 1
}

timed_out()
{
	# 137 is a QEMU so stuck that it had to be killed.
	((machine_status == 124 || (machine_status == 137 && SECONDS >= timeout)))
}

# judge_guest HOST: sets lab_status and command_status, unless another has.
judge_guest()
{
	local guest=${guests[$1]} machine_status=${machine_statuses[$1]}
	local failures failure status who=

	((hosts == 1)) || who="host $1: "
	mapfile -t failures < <(list_failures "$guest")
	status=$(sed -n 's/^exit //p' "$guest/verdict")
	((command_status)) || command_status=${status:-0}
	# A failing command is no failure of the lab: its streams stay its own.
	[[ ${#failures[@]} -gt 0 ]] || return 0

	show_logs "$guest" "$who"
	[[ -z $status ]] || say "${who}the command exited with status $status, but the run failed:"
	for failure in "${failures[@]}"; do
		say "$who$failure"
	done
	((!lab_status)) || return 0
	lab_status=$EXIT_LAB
	! timed_out || lab_status=$EXIT_TIMEOUT
}

# Returns the run's status.
judge()
{
	local lab_status=0 command_status=0 host

	for host in "${!guests[@]}"; do
		judge_guest "$host"
	done
	return $((lab_status ? lab_status : command_status))
}
