#!/usr/bin/env bash
# Install the programs that the tests drive. Without root and apt, name them: their tests then skip, or fail in CI.
set -euo pipefail
declare -A packages=(
  [g++]=build-essential [git]=git [curl]=curl [redis-server]=redis-server [chromium]=chromium [openssl]=openssl
  [aarch64-linux-gnu-g++]=g++-aarch64-linux-gnu [qemu-aarch64]=qemu-user
)
missing=()
for program in "${!packages[@]}"; do
  command -v "$program" >/dev/null || missing+=("${packages[$program]}")
done
[ ${#missing[@]} -gt 0 ] || exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
else
  echo "Some tests need: sudo apt install ${missing[*]}" >&2
fi
