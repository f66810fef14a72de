# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2154
# What tests/run runs, and where.  A group is at most one boot.

# The slowest come first, so that the last two end at about the same time.
groups=(selftests-6.12 selftests-6.1 selftests-iommu model-6.12 model-6.1 fabric-6.12
	fabric-6.1 runner)
# A program for two hosts may switch one of them off, so it gets a boot of its own.
for source in tests/selftests/hosts/*_test.c; do
	groups+=(hosts-{6.12,6.1}-"$(basename "$source" _test.c)")
done
groups+=(unit)

readonly GUEST_TIMEOUT=1200

# add_suite DIRECTORY: going by the sources shows a program that was not built.
add_suite()
{
	local source last=()

	for source in "$1"/*_test.c; do
		case $source in
		# If this one fails, it may leave no adapter for the others.
		*/device_loss_test.c) last+=("build/${source%.c}") ;;
		*) programs+=("build/${source%.c}") ;;
		esac
	done
	programs+=("${last[@]}")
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
	fabric-*)
		programs=(tests/lab/hosts)
		in_guest "${machine[@]}" --no-module --hosts 2
		;;
	selftests-*)
		programs=(tests/examples)
		add_suite tests/selftests
		in_guest "${machine[@]}"
		;;
	hosts-*)
		programs=("build/tests/selftests/hosts/${variant#*-}_test")
		in_guest --kernel "${variant%%-*}" --hosts 2
		;;
	long)
		add_suite tests/selftests/long
		in_guest
		;;
	hardware)
		programs=(tests/examples)
		add_suite tests/selftests
		;;
	esac
}
