#!/usr/bin/env bash
# Unpacks Debian's Python for arm64 into FOLDER/root, and makes FOLDER a virtual environment whose
# python runs under qemu. It needs no root, and leaves the machine's own packages as they are.
set -euo pipefail
folder=$(realpath -m "$1")
root=$folder/root
apt=$folder/apt
mkdir -p "$root" "$folder/bin" "$apt/lists/partial" "$apt/archives/partial"
touch "$apt/status"

private_apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$apt" \
    -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" -o APT::Sandbox::User="$(id -un)" "$@"
}

private_apt update
private_apt install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
rm -rf "$apt"
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"

# As a script under its own name, it can start itself again without a binfmt handler.
cat >"$folder/bin/python" <<END
#!/bin/sh
exec qemu-aarch64 -cpu neoverse-n1 -L "$root" -0 "$folder/bin/python" "$root/usr/bin/python3" "\$@"
END
chmod +x "$folder/bin/python"
echo "home = $root/usr/bin" >"$folder/pyvenv.cfg"
