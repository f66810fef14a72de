# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Downloads from the machine's own Debian mirrors.  A private apt state adds
# source packages, stays current without root and leaves the machine's alone.

archive=$cache/apt
debian_suite='(bookworm|(old)*stable)(-security|-updates)?'
archive_options=(
	-o "Dir::Etc::SourceList=$archive/sources.list"
	-o "Dir::Etc::SourceParts=$archive/sources.list.d"
	-o "Dir::State::Lists=$archive/lists"
	-o "Dir::Cache=$archive/cache"
	-o Dir::Cache::pkgcache=pkgcache.bin
	-o Acquire::Languages=none
	-o Acquire::Retries=3
	-o "APT::Sandbox::User=$(id -un)"
)

# Each of these filters keeps Debian's own suites and adds deb-src to them.
one_line_sources()
{
	sed -nE "s/^\s*deb(\s+(\[[^]]*\]\s*)?\S+\s+$debian_suite\s.*)/deb\1\ndeb-src\1/p"
}

deb822_sources()
{
	awk -v RS= -v ORS='\n\n' -v suite="$debian_suite" '
		$0 ~ "(^|\n)Suites:([^\n]*[ \t])?" suite "([ \t\n]|$)"' |
		sed -E 's/^Types:.*/Types: deb deb-src/'
}

archive_refresh()
{
	local file list parts

	eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
	mkdir -p "$archive"/{sources.list.d,lists/partial,cache/archives/partial}

	for file in "$list" "$parts"/*.list; do
		[[ ! -r $file ]] || one_line_sources <"$file"
	done | replace_file "$archive/sources.list"
	for file in "$parts"/*.sources; do
		[[ ! -r $file ]] || deb822_sources <"$file"
	done | replace_file "$archive/sources.list.d/debian.sources"

	# One broken source need not matter; if it does, the download says so.
	apt-get "${archive_options[@]}" update || true
}

# Call once before any of the functions below.
archive_open()
{
	[[ ${archive_is_open-} ]] && return
	locked apt step "reading Debian's package lists" archive_refresh
	archive_is_open=1
}

# archive_dependency PACKAGE REGEX: print the dependency that matches.
archive_dependency()
{
	apt-cache "${archive_options[@]}" depends "$1" |
		sed -nE "s/^[ |]*Depends: ($2)\$/\1/p" | grep . && return
	die "found no package $1 that depends on $2; apt's sources must include Debian 12 and its security updates"
}

# archive_unpack DIRECTORY PACKAGE...: unpack without installing.
archive_unpack()
{
	local root=$1 deb

	shift
	mkdir -p "$root/debs"
	(cd "$root/debs" && apt-get "${archive_options[@]}" download "$@")
	for deb in "$root"/debs/*.deb; do
		echo "unpacking ${deb##*/}"
		dpkg-deb -x "$deb" "$root"
	done
	rm -r "$root/debs"
}

# archive_source PACKAGE DIRECTORY: DIRECTORY appears complete or not at all.
archive_source()
{
	local work=$2.partial

	fresh_dir "$work"
	(cd "$work" && apt-get "${archive_options[@]}" source --only-source --download-only "$1")
	dpkg-source --no-copy -x "$work"/*.dsc "$work/tree"
	mv -T "$work/tree" "$2"
	rm -r "$work"
}
