# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# A release build of UCX.  Debian's binary has assertions compiled in, which
# would flatter ucx1 in a comparison.

ucx_options=(
	--disable-logging --disable-debug --disable-assertions --disable-params-check
	--with-verbs --with-rc --with-ud --with-dc --with-mlx5-dv --with-devx
	--without-rdmacm --without-java --without-go --without-fuse3 --without-cuda
	--without-rocm --without-knem --without-xpmem --without-ugni
	--disable-static --disable-backtrace-detail --disable-doxygen-doc
	--disable-dependency-tracking --enable-silent-rules
)

ucx_configure()
{
	cd "$1/src" || return
	[[ -x configure ]] || nice ./autogen.sh
	nice ./configure --prefix="$2" "${ucx_options[@]}" "${@:3}"
}

ucx_install()
{
	nice make -C "$1/src" -j "$(nproc)"
	nice make -C "$1/src" install DESTDIR="$1/staged"
	mv -T "$1/staged$2" "$2"
}

# ucx_build FOLDER [OPTION...]
ucx_build()
{
	local prefix=$cache/$1 work=$cache/$1.partial

	[[ ! -d $prefix ]] || return 0
	archive_open
	fresh_dir "$work"
	step "fetching UCX's source" archive_source ucx "$work/src"
	step "configuring UCX" ucx_configure "$work" "$prefix" "${@:2}"
	step "building UCX (once; about 4 minutes of CPU time)" ucx_install "$work" "$prefix"
	rm -r "$work"
}

setup_ucx()
{
	ucx_build ucx-release
}

# A separate build, because support for threads slows single-threaded workers too.
setup_ucx_threads()
{
	ucx_build ucx-threads --enable-mt
}

ucx_newest_version=1.22

# Debian 12 has only 1.13.  The package has its prefix built in, so it is installed in place.
setup_ucx_newest()
{
	local prefix=$cache/ucx-newest

	[[ ! -f $prefix/complete-$ucx_newest_version ]] || return 0
	command -v micromamba >/dev/null ||
		die "UCX $ucx_newest_version comes from conda-forge; put micromamba on PATH"
	rm -rf "$prefix"
	step "installing UCX $ucx_newest_version" micromamba create --yes --prefix "$prefix" \
		--override-channels --channel conda-forge "ucx=$ucx_newest_version"
	touch "$prefix/complete-$ucx_newest_version"
}
