# SPDX-License-Identifier: BSD-2-Clause
# Lays out lines of "NAME VALUE".  Fails if a figure is missing.

function number(value)
{
	return sprintf(value == int(value) || value >= 100 ? "%.0f" : "%.2f", value)
}

function fraction(value)
{
	return value && value < 0.1 ? sprintf("1/%.0f", 1 / value) : sprintf("%.2f", value)
}

function cell(name)
{
	if (name in figure)
		return number(figure[name])
	if ((name ".over") in figure)
		return "> " number(figure[name ".over"])
	missing++
	return "no result"
}

function line(title, ours, theirs, ratio, target, verdict,    text)
{
	text = sprintf("%-46s %9s %9s %8s  %-10s %s", title, ours, theirs, ratio, target, verdict)
	sub(/ +$/, "", text)
	print text
}

# @relation is "<", "<=", or empty for a figure without a target.
function row(title, name, compared, relation, limit,    ours, theirs, ratio, target, verdict)
{
	ours = subject "." name
	theirs = "ucx." name
	if (compared && ours in figure && theirs in figure && figure[theirs] > 0)
		ratio = fraction(figure[ours] / figure[theirs])
	if (relation) {
		target = relation " " number(limit)
		verdict = "MISSED"
		if (ours in figure && (relation == "<" ? figure[ours] < limit : figure[ours] <= limit))
			verdict = "met"
		verdicts[verdict]++
	}
	line("  " title, cell(ours), compared ? cell(theirs) : "", ratio, target, verdict)
}

function known(name)
{
	return name in figure ? figure[name] : 0
}

# The target is to beat this UCX, and also the best release that has been measured.
function call(title, name, best,    here)
{
	here = known("ucx." name)
	row(title, name, 1, "<", here && here < best ? here : best)
}

function drop_in(title, name)
{
	subject = "drop_in"
	row(title ", RC", "rc." name, 1, "<", known("ucx.rc." name))
	row(title ", DC", "dc." name, 1, "<", known("ucx.dc." name))
	subject = "ucx1"
}

function software(kernel,    name)
{
	name = kernel
	sub(/\./, "_", name)
	row("Linux " kernel ", one at a time", "rc.software_single_" name, 1, "<=",
	    int(1.1 * known("ucx.rc.software_single_" name)))
	row("Linux " kernel ", in batches of 16", "rc.software_batch_" name, 1, "<",
	    known("ucx.rc.software_batch_" name))
}

BEGIN { subject = "ucx1" }

{ figure[$1] = $1 ~ /\./ ? $2 + 0 : $2 }

END {
	print "\nEMULATED adapter and processor: counts, and guest time at 1 ns an instruction."
	print "Linux " figure["kernel"] "; UCX " figure["ucx"] ", release build, RDMA only.\n"
	line("", "ucx1", "UCX", "ratio", "target")

	print "Instructions per call, 8 bytes"
	call("put, RC", "rc.put", 159)
	call("put, DC", "dc.put", 212)
	call("active message, RC", "rc.message", 167)
	call("active message, DC", "dc.message", 207)
	row("empty progress, RC", "rc.progress", 1)
	row("empty progress, DC", "dc.progress", 1)
	call("active message, DC, 10 endpoints in turn", "dc.message_few", 207)
	row("active message, DC, 10,000 endpoints in turn", "dc.message_many", 1, "<=",
	    known("ucx1.dc.message_few"))

	call("tagged send, RC", "rc.tag_send", 211)
	call("tagged send, DC", "dc.tag_send", 249)
	call("posting a tagged receive", "rc.tag_receive", 133)
	call("progress, one expected message, RC", "rc.tag_progress", 264)
	call("progress, one expected message, DC", "dc.tag_progress", 257)
	row("post and match, 10 receives waiting", "rc.match_few")
	# One more link of a hash chain may be followed, when posting and when matching.
	row("post and match, 100,000 waiting", "rc.match_many", 0, "<=",
	    known("ucx1.rc.match_few") + 12)

	print "Instructions per call of one UCP binary, on either libucp.so.0"
	drop_in("ucp_put_nbx", "put_nbx")
	drop_in("ucp_tag_send_nbx", "tag_send")
	drop_in("ucp_tag_recv_nbx", "tag_receive")
	drop_in("progress, one expected message", "tag_progress")
	drop_in("empty progress", "progress")

	print "Instructions to post a put of 64 KiB"
	row("from registered memory", "rc.cache_unused")
	row("cache hit", "rc.cache_hit")
	row("cache miss, kernel included", "rc.cache_miss")

	print "Instructions per message on Soft-RoCE, kernel and both ends included"
	software("6.1")
	software("6.12")

	print "KiB pinned by an idle worker with one peer"
	row("RC", "rc.worker_kib", 1, "<=", 2048)
	row("DC", "dc.worker_kib", 1, "<=", 2048)

	print "Each further endpoint"
	row("firmware commands a side, DC", "dc.endpoint_commands", 1, "<=", 0)
	row("firmware commands a side, RC", "rc.endpoint_commands", 1, "<=", 4)
	row("bytes in the library, DC", "dc.endpoint_bytes", 0, "<=", 128)
	row("bytes in the kernel, DC, both ends", "dc.kernel_bytes")
	row("bytes in the library and ring, RC", "rc.endpoint_bytes", 0, "<=", 20480)
	row("bytes in the kernel, RC, both ends", "rc.kernel_bytes")

	print "Process start to first DC message delivered"
	row("firmware commands", "dc.start_commands", 1, "<=", 16)
	row("of them in series", "dc.start_series", 1, "<=", 8)
	row("ms, at 200 us a command", "dc.start_ms", 1)
	row("16 at once: firmware commands each", "dc.crowd_commands", 1, "<=", 16)
	row("16 at once: ms, at 200 us a command", "dc.crowd_ms", 1)

	print "Idle peer killed"
	row("ms until noticed, RC", "rc.death_ms", 1, "<=", 10)
	row("ms until noticed, DC", "dc.death_ms", 1, "<=", 10)

	# Probes are 1.9 to 2.5 s apart at random, so two counts may differ by two exchanges.
	print "Control packets between two idle hosts in 30 s"
	row("1 endpoint", "dc.idle_one")
	row("1,000 endpoints", "dc.idle_many", 0, "<=", known("ucx1.dc.idle_one") + 4)

	print "\nInstructions per tagged message on RC, both ends, by protocol"
	printf "%10s %10s %10s %10s\n", "bytes", "copied", "zero-copy", "rendezvous"
	for (bytes = 256; bytes <= 131072; bytes *= 2)
		printf "%10d %10s %10s %10s\n", bytes, cell("ucx1.rc.copied_" bytes),
		    cell("ucx1.rc.zcopy_" bytes), cell("ucx1.rc.rendezvous_" bytes)

	printf "\n%d targets met, %d missed\n", verdicts["met"], verdicts["MISSED"]
	exit missing > 0
}
