# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# A small kernel with every check on, from Debian's 6.12 source, laid out as the stock ones are.

debug_config=$lab/debug.config

debug_kernel_fetch()
{
	local source=linux-source-6.12

	archive_unpack "$1/package" "$source"
	mkdir "$1/build"
	tar -x -I 'xz -T0' -f "$1/package/usr/src/$source.tar.xz" -C "$1/build" \
		--no-same-owner --strip-components=1
	rm -r "$1/package"
	touch "$1/fetched"
}

debug_kernel_build()
{
	local make=(nice make -C "$1/build" -j "$(nproc)" LOCALVERSION=-debug) missing release

	"${make[@]}" KCONFIG_ALLCONFIG="$debug_config" allnoconfig
	if missing=$(grep ^CONFIG_ "$debug_config" | grep -vxFf "$1/build/.config"); then
		echo "this kernel does not take: $missing"
		return 1
	fi
	"${make[@]}" vmlinux modules

	release=$(<"$1/build/include/config/kernel.release")
	fresh_dir "$1/root"
	PATH=$PATH:/usr/sbin:/sbin "${make[@]}" INSTALL_MOD_PATH="$1/root" modules_install
	echo "$release" >"$1/release"
	ln -sfn build/vmlinux "$1/vmlinux"
	ln -sfn "root/lib/modules/$release" "$1/modules"
	cp "$debug_config" "$1/built-from"
}

# An interrupted build goes on where it stopped.
setup_debug_kernel()
{
	local prefix=$cache/kernel-debug

	! cmp -s "$debug_config" "$prefix/built-from" || return 0
	if [[ ! -e $prefix/fetched ]]; then
		archive_open
		fresh_dir "$prefix"
		step "fetching Debian's kernel source" debug_kernel_fetch "$prefix"
	fi
	step "building the debug kernel (once; about 15 minutes of CPU time)" \
		debug_kernel_build "$prefix"
}
