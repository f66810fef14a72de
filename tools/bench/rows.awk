# SPDX-License-Identifier: BSD-2-Clause
# Reads lines of "NAME VALUE", and lays out rows of them as text and in the file $json.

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

function known(name)
{
	return name in figure ? figure[name] : 0
}

function or_null(name)
{
	return name in figure ? figure[name] : "null"
}

function line(title, ours, theirs, ratio, target, verdict,    text)
{
	text = sprintf("%-46s %9s %9s %8s  %-10s %s", title, ours, theirs, ratio, target, verdict)
	sub(/ +$/, "", text)
	print text
}

function begin_table()
{
	print "\nEMULATED adapter and processor: counts, and guest time at 1 ns an instruction."
	print "Linux " figure["kernel"] "; UCX " figure["ucx"] ", release build, RDMA only.\n"
	line("", "ucx1", "UCX", "ratio", "target")
	printf "{\"format\": 1, \"kernel\": \"%s\", \"ucx\": \"%s\", \"rows\": [",
	    figure["kernel"], figure["ucx"] > json
}

function heading(title)
{
	print section = title
}

# @relation is "<", "<=", or empty for a figure without a target.
function row(title, name, compared, relation, limit,    ours, theirs, ratio, met, target, verdict)
{
	ours = "ucx1." name
	theirs = compared ? "ucx." name : ""
	ratio = ours in figure && known(theirs) > 0 ? figure[ours] / figure[theirs] : ""
	if (relation) {
		met = ours in figure && (relation == "<" ? figure[ours] < limit : figure[ours] <= limit)
		target = relation " " number(limit)
		verdict = met ? "met" : "MISSED"
		verdicts[verdict]++
	}
	line("  " title, cell(ours), compared ? cell(theirs) : "", ratio == "" ? "" : fraction(ratio),
	    target, verdict)
	printf "%s\n{\"section\": \"%s\", \"title\": \"%s\", \"name\": \"%s\", \"ucx1\": %s, " \
	    "\"ucx\": %s, \"ratio\": %s, \"limit\": %s, \"met\": %s}", rows++ ? "," : "", section,
	    title, ours, or_null(ours), or_null(theirs), ratio == "" ? "null" : ratio,
	    relation ? limit : "null", relation ? (met ? "true" : "false") : "null" > json
}

# Fails if a figure is missing.
function end_table()
{
	print "\n]}" > json
	printf "\n%d targets met, %d missed\n", verdicts["met"], verdicts["MISSED"]
	exit missing > 0
}

{ figure[$1] = $1 ~ /\./ ? $2 + 0 : $2 }
