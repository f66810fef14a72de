# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Locking, logging and progress for the set-up's components.

die()
{
	say "$*"
	exit 1
}

# locked NAME COMMAND...: several checkouts may share the cache.
locked()
{
	local name=$1 lock

	shift
	exec {lock}>"$cache/locks/$name"
	if ! flock -n "$lock"; then
		say "waiting for another set-up to finish with $name"
		flock "$lock"
	fi
	"$@"
	exec {lock}>&-
}

component()
{
	local log=$cache/logs/$1.log

	locked "$1" "setup_${1//-/_}"
}

# Pass the input to the log, and every 15 seconds show that it is moving.
log_with_progress()
{
	local line latest='' start=$SECONDS shown=$SECONDS status=0

	# read returns 1 at the end of the input, and over 128 when it times out.
	while ((status != 1)); do
		status=0
		IFS= read -r -t 5 line || status=$?
		printf '%s' "$line"
		((status)) || echo
		latest=${line:-$latest}
		if ((SECONDS - shown >= 15)); then
			shown=$SECONDS
			say "  $((shown - start)) s: ${latest:0:64}"
		fi
	done >"$log"
}

# step TITLE COMMAND...: the output is shown only if COMMAND fails.
step()
{
	local title=$1 status

	shift
	say "$title"
	# Testing the pipeline with || would switch off errexit inside COMMAND.
	set +e
	(
		set -e
		"$@"
	) </dev/null 2>&1 | log_with_progress
	status=$?
	set -e
	if ((status)); then
		tail -n 100 "$log" >&2
		die "failed: $title (log: $log)"
	fi
}

# replace_file PATH: with the input, in one step, since others may be reading it.
replace_file()
{
	cat >"$1.partial"
	mv "$1.partial" "$1"
}

# fresh_dir PATH: also clears away what an interrupted run left there.
fresh_dir()
{
	rm -rf "$1"
	mkdir -p "$1"
}
