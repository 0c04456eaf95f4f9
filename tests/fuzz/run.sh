#!/usr/bin/env bash
# Fuzzes the kernel under AddressSanitizer and UBSan. Needs clang++ with libFuzzer.
#   tests/fuzz/run.sh          fuzz for FUZZ_SECONDS (600), working in FUZZ_DIR
#   tests/fuzz/run.sh FILE...  replay saved inputs
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=${FUZZ_DIR:-${TMPDIR:-/tmp}/dscli-fuzz-$(id -u)}
python=${PYTHON:-python3}
if [ -z "${PYTHON:-}" ] && [ -x "$root/.venv/bin/python" ]; then python=$root/.venv/bin/python; fi

mkdir -p "$work/corpus"
(cd "$root" && "$python" -m tests.fuzz.seeds "$work")
"${FUZZ_CXX:-clang++}" -std=c++17 -O1 -gline-tables-only \
    -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -I "$root/dscli/kernel" -I "$work" "$root/tests/fuzz/harness.cpp" -o "$work/harness" \
    "$root"/dscli/kernel/{expressions,json,ordering,rows,value}/*.cpp

if [ $# -gt 0 ]; then exec "$work/harness" "$@"; fi
exec "$work/harness" "$work/corpus" "$work/seeds" -dict="$root/tests/fuzz/tokens.dict" \
    -max_total_time="${FUZZ_SECONDS:-600}" -max_len=2048 -timeout=20 -malloc_limit_mb=256 \
    -artifact_prefix="$work/" -print_funcs=0 -print_final_stats=1
