#!/usr/bin/env bash
# disk.sh CACHE KUBE IMAGE SCHEDULER_IMAGE: builds the images, and makes the guest's disk with them already unpacked.
# KUBE is the folder with the kubelet and kube-scheduler.
set -euo pipefail
cache=$1 kube=$2 image=$3 scheduler_image=$4
here=$(cd "$(dirname "$0")" && pwd)
root=$cache/root

buildah() { command buildah --root "$cache/buildah" --runroot "$cache/buildah-run" --storage-driver overlay "$@"; }
save() { buildah push -q "$1" "docker-archive:$root/images/${1//[\/:]/-}.tar:$1"; }

# from_folder NAME FOLDER CONFIG...: an image of one layer. Its fixed date keeps the build's cache valid.
from_folder() {
  local container
  container=$(buildah from scratch)
  buildah add -q "$container" "$2" / >/dev/null
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${@:3}" "$container"
  buildah commit -q --rm --timestamp 0 "$container" "$1" >/dev/null
}

rm -rf --one-file-system "$root" "$cache"/{busybox,scheduler,disk.raw}
cp -a "$cache/system" "$root"
mkdir "$root/images"

echo "== Building the image from the Dockerfile"
from_folder localhost/base:1 "$cache/base"
# The two volumes give pip this machine's certificate authorities. They don't end up in the image.
authorities=/etc/ssl/certs/ca-certificates.crt
printf '[global]\ncert = %s\n' "$authorities" >"$cache/pip.conf"
buildah build --layers --isolation chroot --pull-never --build-arg BASE_IMAGE=localhost/base:1 \
  --volume "$authorities:$authorities:ro" --volume "$cache/pip.conf:/etc/pip.conf:ro" \
  --tag "$image" "$here/../.." >"$cache/build.log"
save "$image"

echo "== Building stand-ins for the images of kube-scheduler and of a workload"
install -D "$kube/kube-scheduler" "$cache/scheduler/usr/local/bin/kube-scheduler"
install -D {,"$cache/scheduler"}/lib64/ld-linux-x86-64.so.2 # conda-forge's build needs no library, but the loader.
from_folder "$scheduler_image" "$cache/scheduler"
save "$scheduler_image"
install -D /bin/busybox "$cache/busybox/bin/busybox"
for applet in sh sleep true; do ln -s busybox "$cache/busybox/bin/$applet"; done
from_folder localhost/busybox:1 "$cache/busybox" --cmd '["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]'
save localhost/busybox:1
buildah rmi --prune >/dev/null

# The guest's own containerd does it, but natively: under emulation this takes many minutes.
echo "== Unpacking the images"
cp -r "$here/guest/." "$root/"
# shellcheck disable=SC2016 # The inner shell expands them.
unshare --mount --net --pid --fork --mount-proc="$root/proc" chroot "$root" env -i PATH=/usr/sbin:/usr/bin sh -ec '
  mount -t tmpfs run /run
  containerd --config /etc/containerd/unpack.toml &
  until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.2; done
  for image in /images/*.tar; do ctr --namespace k8s.io images import "$image"; done
  kill $! && wait
' >"$cache/unpack.log" 2>&1
rm -r "$root/images"

echo "== Making the disk"
[ -f "$cache/ssh-key" ] || ssh-keygen -q -t ed25519 -N '' -f "$cache/ssh-key"
install -D -m 600 "$cache/ssh-key.pub" "$root/root/.ssh/authorized_keys"
install "$kube/kubelet" "$root/usr/local/bin/"
echo "127.0.0.1 localhost worker" >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
mke2fs -q -t ext4 -d "$root" "$cache/disk.raw" 8G >/dev/null
rm -rf --one-file-system "$root" "$cache"/{busybox,scheduler}
