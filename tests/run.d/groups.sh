# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2154
# What tests/run runs, and where.  A group is at most one boot.

# The slowest come first, so that the last two end at about the same time.
groups=(selftests-6.12 selftests-6.1 selftests-iommu model-6.12 model-6.1
	hosts-6.12 hosts-6.1 runner unit)

readonly GUEST_TIMEOUT=1200

# add_suite DIRECTORY: going by the sources shows a program that was not built.
add_suite()
{
	local source

	for source in "$1"/*_test.c; do
		programs+=("build/${source%.c}")
	done
}

# in_guest OPTION...
in_guest()
{
	wrapper=(tools/lab/run --timeout "$GUEST_TIMEOUT" --logs "$logs/$group.guest" "$@" --)
}

# describe_group GROUP: sets programs and wrapper.
describe_group()
{
	local variant=${1#*-} machine

	machine=(--kernel "$variant")
	[[ $variant != iommu ]] || machine=(--iommu)
	programs=()
	wrapper=()

	case $1 in
	unit)
		add_suite tests/unit
		programs+=(build/tests/{avx2,arm64}/builders_test tests/tally)
		;;
	runner)
		programs=(tests/lab/runner)
		;;
	model-*)
		add_suite tests/lab
		programs+=(tests/lab/stock)
		in_guest "${machine[@]}" --no-module
		;;
	selftests-*)
		programs=(tests/examples)
		add_suite tests/selftests
		in_guest "${machine[@]}"
		;;
	hosts-*)
		add_suite tests/selftests/hosts
		in_guest "${machine[@]}" --hosts 2
		;;
	hardware)
		programs=(tests/examples)
		add_suite tests/selftests
		;;
	esac
}
