#!/usr/bin/env bash
# Unpack Debian's Python for ARM64 into a folder, for qemu. The system's own packages and lists are not touched.
set -euo pipefail
root=${1:?usage: unpack_arm_python.sh FOLDER}
mkdir -p "$root"/apt/{lists,archives}/partial
touch "$root/apt/status"
apt=(
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
  -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt"
)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$root"/apt/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done
# From Debian 13 on, packages put nothing in /lib, where programs still look for their loader.
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
