#!/usr/bin/env bash
# base.sh CACHE: a small Debian with Python in CACHE/base. It is the image's base, and the start of the guest's root.
set -euo pipefail
base=$1/base

echo "== Installing Debian (once)"
rm -rf --one-file-system "$base"
mkdir -p "$base"
unshare --mount debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates trixie "$base" >"$1/base.log"
rm -rf "$base"/var/cache/apt/archives/*.deb "$base"/var/lib/apt/lists/* "$base"/usr/share/{doc,locale}/*
