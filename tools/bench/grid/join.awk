# SPDX-License-Identifier: BSD-2-Clause
# Puts the lowest figures of the other files beside those of the first.  Prints a line
# "libraries OURS PEER...", and for each cell: its name, the peer with the fewest instructions,
# and ours and the lowest for each of the five costs.  A figure that is missing is "-".

function figure(table, key)
{
	return key in table ? table[key] : "-"
}

BEGIN { COSTS = 5 }

FNR == 1 { is_ours = NR == 1 && FILENAME == ARGV[1] }

$1 == "library" {
	library = $2
	if (is_ours || !named[library]++)
		libraries = libraries " " library
	next
}

is_ours { cells[$1] }

$2 == "failed" { next }

{
	for (cost = 1; cost < NF; cost++) {
		if (is_ours) {
			ours[$1, cost] = $(cost + 1)
		} else if (!(($1, cost) in lowest) || $(cost + 1) + 0 < lowest[$1, cost] + 0) {
			lowest[$1, cost] = $(cost + 1)
			if (cost == 1)
				cheapest[$1] = library
		}
	}
}

END {
	print "libraries" libraries
	for (cell in cells) {
		line = cell " " figure(cheapest, cell)
		for (cost = 1; cost <= COSTS; cost++)
			line = line " " figure(ours, cell SUBSEP cost) " " figure(lowest, cell SUBSEP cost)
		print line
	}
}
