#!/usr/bin/env bash
# system.sh CACHE: the guest's programs in CACHE/system, its kernel and its initramfs. Nothing is installed on this machine.
set -euo pipefail
cache=$1
system=$cache/system

inside() {
  unshare --mount --pid --fork --mount-proc="$system/proc" \
    chroot "$system" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"
}

echo "== Installing containerd and runc for the guest (once)"
rm -rf --one-file-system "$system" "$cache"/{kernel,initramfs}
cp -a "$cache/base" "$system"
printf '#!/bin/sh\nexit 101\n' >"$system/usr/sbin/policy-rc.d" # No package may start its service.
chmod +x "$system/usr/sbin/policy-rc.d"
echo force-unsafe-io >"$system/etc/dpkg/dpkg.cfg.d/fast"
cp /etc/resolv.conf /etc/hosts "$system/etc/"
inside apt-get update -qq
inside apt-get install -y -qq --no-install-recommends \
  apparmor containerd containernetworking-plugins iproute2 iptables kmod openssh-server runc >"$cache/system.log" 2>&1

echo "== Unpacking the guest's kernel (once)"
package=$(inside apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ && !found++ {print $2}')
version=${package#linux-image-}
inside sh -c "cd /tmp && apt-get download -qq $package"
dpkg-deb -x "$system"/tmp/linux-image-*.deb "$cache/kernel"
mkdir -p "$system/usr/lib/modules"
mv "$(find "$cache/kernel" -type d -path "*/lib/modules/$version")" "$system/usr/lib/modules/"
mv "$cache/kernel/boot/vmlinuz-$version" "$cache/vmlinuz"
inside depmod "$version"
inside apt-get clean
rm -r "$cache/kernel" "$system"/tmp/*.deb

# Debian's kernel has virtio-blk and ext4 as modules, so it takes an initramfs to mount the disk.
initramfs=$cache/initramfs
mkdir -p "$initramfs"/{bin,dev,new,modules}
cp /bin/busybox "$initramfs/bin/"
order=10
for module in $(inside modprobe -S "$version" -a --show-depends virtio_pci virtio_blk crc32c_generic ext4 |
  awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
  xz -dcf "$system/usr/lib/modules/${module#*/modules/}" >"$initramfs/modules/$order.ko"
  order=$((order + 1))
done
cat >"$initramfs/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done
until [ -b /dev/vda ]; do sleep 1; done
mount -t ext4 /dev/vda /new && exec switch_root /new /usr/local/bin/vm-init
INIT
chmod +x "$initramfs/init"
(cd "$initramfs" && find . | cpio --quiet -o -H newc) >"$cache/initrd"
