# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# QEMU from Debian's source package, with the ConnectX model compiled in.

qemu_src=$cache/qemu/src
qemu_build=$cache/qemu/build

# Only what a guest uses: every further device or feature slows the cold build.
qemu_devices=(Q35 VTD PCIE_PORT VIRTIO_PCI VIRTIO_9P VIRTIO_SERIAL VIRTIO_NET)
qemu_options=(
	--target-list=x86_64-softmmu --with-devices-x86_64=lab
	--without-default-features --without-default-devices
	--enable-tcg --enable-plugins --enable-virtfs --enable-attr --enable-cap-ng
	--disable-debug-info --disable-werror --disable-install-blobs
	--disable-docs --disable-tools --with-git-submodules=ignore
)

qemu_configuration()
{
	echo "${qemu_devices[*]} ${qemu_options[*]}"
}

qemu_configure()
{
	printf 'CONFIG_%s=y\n' "${qemu_devices[@]}" \
		>"$qemu_src/configs/devices/x86_64-softmmu/lab.mak"
	mkdir -p "$qemu_src/hw/misc/connectx"
	touch "$qemu_src/hw/misc/connectx/meson.build"
	grep -q connectx "$qemu_src/hw/misc/meson.build" ||
		echo "subdir('connectx')" >>"$qemu_src/hw/misc/meson.build"

	fresh_dir "$qemu_build"
	cd "$qemu_build" || return
	"$qemu_src/configure" "${qemu_options[@]}"
	qemu_configuration >lab-configuration
}

# copy_changed DIRECTORY FILE...: ninja goes by time stamps, which say nothing
# when checkouts take turns, so a file gets a new one just if its text differs.
copy_changed()
{
	local directory=$1 file

	shift
	mkdir -p "$directory"
	for file; do
		cmp -s "$file" "$directory/${file##*/}" || cp "$file" "$directory/"
	done
}

qemu_sync_model()
{
	local model=$qemu_src/hw/misc/connectx file

	for file in "$model"/*.[ch]; do
		[[ -e $lab/connectx/${file##*/} ]] || rm "$file"
	done
	copy_changed "$model" "${model_sources[@]}"
	copy_changed "$qemu_src/linux-headers/linux/mlx5" "${ifc_headers[@]}"
}

qemu_fingerprint()
{
	{
		qemu_configuration
		sha256sum "${model_sources[@]}" "${ifc_headers[@]}"
	} | sha256sum
}

# Ninja prints a compiler's messages after the line that names the object.
show_model_warnings()
{
	awk '/^\[[0-9]+\/[0-9]+\]/ { model = /connectx/; next } model' "$log" >&2
}

setup_qemu()
{
	local model_sources=("$lab"/connectx/*.[ch] "$lab"/connectx/*.build)
	local ifc_headers=("$cache"/kernel-6.12/source/include/linux/mlx5/mlx5_ifc{,_fpga}.h)
	local stamp=$qemu_binary.stamp title="building the ConnectX model" fingerprint

	component kernels
	fingerprint=$(qemu_fingerprint)
	if [[ -x $qemu_binary && -f $stamp && $(<"$stamp") == "$fingerprint" && -d $qemu_build ]]; then
		return
	fi

	if [[ ! -d $qemu_src ]]; then
		archive_open
		step "fetching QEMU's source" archive_source qemu "$qemu_src"
	fi
	if ! qemu_configuration | cmp -s - "$qemu_build/lab-configuration"; then
		step "configuring QEMU" qemu_configure
	fi
	[[ -e $qemu_build/qemu-system-x86_64 ]] ||
		title="building QEMU (once; about 5 minutes of CPU time)"

	qemu_sync_model
	step "$title" ninja -C "$qemu_build" -j "$(nproc)" qemu-system-x86_64
	show_model_warnings

	# Renaming leaves running guests their old binary.
	mkdir -p "${qemu_binary%/*}"
	rm -f "$stamp"
	cp "$qemu_build/qemu-system-x86_64" "$qemu_binary.partial"
	mv "$qemu_binary.partial" "$qemu_binary"
	echo "$fingerprint" >"$stamp"
}
