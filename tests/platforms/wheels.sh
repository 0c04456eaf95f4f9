#!/usr/bin/env bash
# Says which extras lack wheels where dscli's own are built, and fails if a dependency does.
# Its arguments are the command that runs uv.
set -euo pipefail
cd "$(dirname "$0")/../.."
export MACOSX_DEPLOYMENT_TARGET=14.0
uv=("$@")
extras=(remote hub text images array-record cluster)

resolves() {
  "${uv[@]}" pip compile pyproject.toml "${@/#/--extra=}" --only-binary :all: \
    --python-platform "$platform" --python-version "$version" >/dev/null 2>&1
}

check() {
  local lacking=""
  if ! resolves "${extras[@]}"; then
    resolves || { echo "$platform, Python $version: the dependencies do not resolve"; return 1; }
    for extra in "${extras[@]}"; do resolves "$extra" || lacking+=" $extra"; done
    lacking=${lacking:- the extras together}
  fi
  resolves tensorflow || lacking+=" tensorflow"
  echo "$platform, Python $version: wheels lack for${lacking:- nothing}"
}

for version in 3.10 3.11 3.12 3.13 3.14; do
  started=()
  for platform in {x86_64,aarch64}-{manylinux_2_28,apple-darwin}; do
    check &
    started+=($!)
  done
  for process in "${started[@]}"; do wait "$process"; done
done
