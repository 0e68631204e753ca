# shellcheck shell=bash
# Debian's kernels, unpacked into the cache and never installed.

declare -A kernel_packages=([6.1]=linux-image-amd64 [6.12]=linux-image-6.12-amd64)
boot_modules=(virtio_pci virtio_console 9pnet_virtio 9p overlay)

# Unpacking the kernel under emulation takes longer than booting it, so it is done here, once.
extract_vmlinux() {
    local image=$1 sectors offset length unpack=xz
    sectors=$(od -An -tu1 -j497 -N1 "$image")
    read -r offset length < <(od -An -tu4 -j584 -N8 "$image")
    # The last four bytes hold the unpacked size.
    dd if="$image" of="$2.packed" iflag=skip_bytes,count_bytes bs=1M status=none \
        skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4))
    [[ $(od -An -tx1 -N2 "$2.packed") != ' 28 b5' ]] || unpack=zstd
    "$unpack" -dc <"$2.packed" >"$2"
    rm "$2.packed"
}

# unpack_kernel PACKAGE FOLDER: leaves vmlinux, lib/modules, and boot/ with the first modules.
unpack_kernel() (
    local release=${1#linux-image-} module count=10
    rm -rf "$2.new"
    mkdir -p "$2.new/first"
    cd "$2.new" || exit
    apt-get -qq -o APT::Sandbox::User=root download "$1"
    dpkg-deb --fsys-tarfile ./*.deb | tar -x --exclude=sound --exclude=gpu --exclude=media \
        --exclude=wireless --exclude=ethernet --exclude=doc
    rm ./*.deb
    [[ -d lib ]] || mv usr/lib lib
    depmod -b . "$release"
    extract_vmlinux "boot/vmlinuz-$release" vmlinux
    modprobe -C /dev/null -d . -S "$release" --show-depends -a "${boot_modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        count=$((count + 1))
        xz -dcf "$module" >"first/$count.ko"
    done
    mv "$2.new" "$2"
)

# kernel_folder CACHE SERIES: prints the folder of the newest kernel of SERIES.
kernel_folder() {
    local package
    package=$(apt-cache depends "${kernel_packages[$2]}" | awk '$1 == "Depends:" { print $2; exit }')
    if [[ $package != linux-image-* ]]; then
        echo "apt does not know ${kernel_packages[$2]}; try apt-get update" >&2
        return 1
    fi
    mkdir -p "$1"
    (
        flock 9
        [[ -d $1/$package ]] || unpack_kernel "$package" "$1/$package" >&2
    ) 9>"$1/$package.lock"
    echo "$1/$package"
}
