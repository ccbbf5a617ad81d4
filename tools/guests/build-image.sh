#!/bin/bash
# Puts the guests' image together from Debian's packages, as FOLDER/vmlinuz and FOLDER/initrd.img.
# Its /init-soft-roce and /init-pci each start one kind of guest. It installs nothing, and needs no
# root.
#
#   tools/guests/build-image.sh FOLDER
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if (($# != 1)); then
    echo "usage: $0 FOLDER" >&2
    exit 2
fi
mkdir -p "$1"
here=$(dirname "$(readlink -f "$0")")
out=$(realpath "$1")
work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
stage=$work/stage
root=$work/root
libraries=lib/x86_64-linux-gnu
tools=(busybox-static kmod iproute2 ibverbs-providers ibverbs-utils rdmacm-utils perftest)

# The machine's package lists may be stale or absent, so fresh ones are fetched, to a private place.
fetch_lists() {
    mkdir -p "$work"/apt/{lists,cache}
    cat >"$work/apt/conf" <<END
#clear APT::Update;
Dir::State::lists "$work/apt/lists";
Dir::State::status "/dev/null";
Dir::Cache "$work/apt/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Sandbox::User "$(id -un)";
END
    # One unreachable source fails the update, though the others may have all that is needed.
    apt_tool get -qq update || true
}

apt_tool() {
    "apt-$1" -c "$work/apt/conf" "${@:2}"
}

# libraries_of PACKAGE...: the library packages that they need, however indirectly.
libraries_of() {
    apt_tool cache depends --recurse --important "$@" | grep -E '^(lib|zlib)[^:]*$' | sort -u
}

unpack() {
    local file

    mkdir "$work/debs"
    (cd "$work/debs" && apt_tool get -qq download "$@")
    for file in "$work"/debs/*.deb; do
        dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$stage"
    done
}

# With the modules that they need, and uncompressed, since a guest is slow to unpack them.
add_modules() {
    local module copy

    depmod -b "$stage" "$version"
    modprobe -C /dev/null -d "$stage" -S "$version" -a --show-depends "$@" |
        awk '$1 == "insmod" {print $2}' | sort -u | while read -r module; do
        copy=$root/lib/modules/${module##*/lib/modules/}
        mkdir -p "$(dirname "$copy")"
        xz -dcf "$module" >"${copy%.xz}"
    done
    cp "$stage/lib/modules/$version"/modules.{order,builtin*} "$root/lib/modules/$version/"
    depmod -b "$root" "$version"
}

# add FILE FOLDER: copies it in, with the libraries that it needs.
add() {
    local name

    cp -L "$1" "$root/$2/"
    for name in $(readelf -d "$1" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p'); do
        [[ -e $root/$libraries/$name ]] || add "$stage/$libraries/$name" "$libraries"
    done
}

mkdir -p "$stage"/usr/{bin,sbin,lib} "$root"/{bin,lib64,dev,proc,sys,tmp,usr} \
    "$root/etc/libibverbs.d" "$root/$libraries/libibverbs"
ln -s usr/bin usr/sbin usr/lib "$stage/"
ln -s ../lib "$root/usr/lib"
ln -s "/$libraries/ld-linux-x86-64.so.2" "$root/lib64/"

fetch_lists
kernel=$(apt_tool cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}') || true
if [[ -z $kernel ]]; then
    echo "$0: apt's sources offer no linux-image-amd64; this needs Debian's, for amd64" >&2
    exit 1
fi
version=${kernel#linux-image-}
mapfile -t needed < <(libraries_of "${tools[@]}")
unpack "$kernel" "${tools[@]}" "${needed[@]}"
add_modules virtio_pci virtio_net virtio_blk crc32_generic rdma_rxe ib_uverbs rdma_ucm \
    9p 9pnet_virtio overlay tun vfio-pci vfio_iommu_type1 uio_pci_generic vmxnet3
for program in "$stage"/bin/{busybox,kmod,ip,rdma,rping,ibv_*,ib_{write,read,send,atomic}_{bw,lat}}; do
    add "$program" bin
done
add "$stage/$libraries/libgcc_s.so.1" "$libraries" # pthread_cancel loads it, in rping
add "$stage/$libraries"/libibverbs/librxe-*.so "$libraries/libibverbs"
echo "driver rxe" >"$root/etc/libibverbs.d/rxe.driver"
ln -s kmod "$root/bin/modprobe"
for applet in $("$root/bin/busybox" --list); do
    [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"
done
install "$here"/{init,init-soft-roce,init-pci,serial-shell} "$root/"

cp "$stage/boot/vmlinuz-$version" "$out/vmlinuz"
(cd "$root" && find . | LC_ALL=C sort | cpio --quiet -o -H newc -R 0:0) >"$out/initrd.img"
