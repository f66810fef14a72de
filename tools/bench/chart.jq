# SPDX-License-Identifier: BSD-2-Clause
# From results.json, a bar for each instruction count that has a target and a figure of UCX's.

def text($x; $y; $anchor): "<text x='\($x)' y='\($y)' text-anchor='\($anchor)'>\(@html)</text>";

[.rows[] | select((.section | test("^(Mean i|I)nstructions per")) and .ratio and .limit and
	(.section | test("Soft-RoCE") | not))] as $rows
| (60 + 16 * ($rows | length)) as $height
| "<svg xmlns='http://www.w3.org/2000/svg' width='800' height='\($height)'",
  " font-family='sans-serif' font-size='11'><rect width='100%' height='100%' fill='white'/>",
  ("Instructions as a share of UCX \(.ucx)'s, emulated; orange misses its target"
	| text(400; 16; "middle")),
  ($rows | to_entries[] | (30 + 16 * .key) as $y | .value | (.ratio * 400 | round) as $width
	| (.title | text(324; $y + 10; "end")),
	  "<rect x='330' y='\($y)' width='\($width)' height='12'",
	  " fill='\(if .met then "#2b6cb0" else "#dd6b20" end)'/>",
	  ("\(.ratio * 100 | round)%" | text(334 + $width; $y + 10; "start"))),
  "<path d='M730 26V\($height - 28)' stroke='black'/>",
  ("UCX" | text(730; $height - 14; "middle")),
  "</svg>"
