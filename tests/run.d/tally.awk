# SPDX-License-Identifier: BSD-2-Clause
# Turns the output of run.d/each into a line for every test: "pass", "fail" or
# "skip", then its name.  What led up to a failure goes to the file @details.
# @programs should all have run, and @status is that of the whole @group.

function fail(name)
{
	print "fail " group ": " name
	printf "\n--- %s: %s\n%s", group, name, output > details
	output = ""
	failures++
}

function finish(code)
{
	if (code == "")
		fail(program ": did not finish")
	else if (code == 124)
		fail(program ": timed out")
	else if (planned == "")
		fail(program ": printed no plan, and exited with " code)
	else if (planned != seen)
		fail(program ": ran " seen " of " planned " tests, and exited with " code)
	else if (code && !failures && !(code == KSFT_SKIP && skips && skips >= seen))
		fail(program ": exited with " code)
	else if (!seen && !skips)
		fail(program ": ran no test")
	program = output = ""
}

function skip(name)
{
	print "skip " group ": " name
	skips++
}

BEGIN { KSFT_SKIP = 4 }

/^#### begin / {
	program = $3
	started[program] = 1
	sub(/^(build\/)?tests\//, "", program)
	planned = output = ""
	seen = failures = skips = 0
	next
}

program != "" && /^#### end / {
	finish($3 + 0)
	next
}

program != "" && /^1\.\.[0-9]+/ {
	planned = substr($1, 4) + 0
	if (!planned && /# *SKIP/)
		skip(program ": " substr($0, index($0, "#")))
	next
}

program != "" && /^(not )?ok( |$)/ {
	name = $0
	sub(/^(not )?ok *[0-9]* *(- )?/, "", name)
	name = program ": " name
	seen++
	if ($1 == "not")
		fail(name)
	else if (toupper(name) ~ /# *(SKIP|XFAIL|TODO)/)
		skip(name)
	else
		print "pass " group ": " name
	output = ""
	next
}

/^# host [0-9]+: / { other_hosts = other_hosts $0 "\n" }

{ output = output $0 "\n" }

END {
	if (program != "")
		finish("")
	output = other_hosts output
	if (status)
		fail("the run ended with status " status)
	output = ""
	count = split(programs, expected, " ")
	for (i = 1; i <= count; i++)
		if (!(expected[i] in started))
			fail(expected[i] ": never started")
}
