#!/usr/bin/env bash
# Install the programs that the tests drive. Without root and apt, name them: their tests then skip, or fail in CI.
set -euo pipefail
# Each is PROGRAM:PACKAGE, since macOS's bash 3.2 has no associative arrays.
needed=(
  g++:build-essential git:git curl:curl redis-server:redis-server openssl:openssl shellcheck:shellcheck
  chromium:chromium chromedriver:chromium-driver soffice:libreoffice-calc-nogui
  aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user
)
missing=()
for each in "${needed[@]}"; do
  command -v "${each%:*}" >/dev/null || missing+=("${each#*:}")
done
[ ${#missing[@]} -gt 0 ] || exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
else
  echo "Some tests need: sudo apt install ${missing[*]}" >&2
fi
