#!/usr/bin/env bash
# Zig as the compiler or the archiver for macOS arm64, by the name under which this is installed.
zig=("$(dirname "$0")/python" -m ziglang)
[ "$(basename "$0")" = c++ ] || exec "${zig[@]}" ar "$@"

# Its linker does not take nanobind's list of the symbols that Python will supply.
words=()
for word; do
  case $word in
    -Wl,@*) words+=(-undefined dynamic_lookup) ;;
    -bundle) words+=(-shared) ;;
    *) words+=("$word") ;;
  esac
done
# Zig brings its own libc++. With Apple's annotations, it refuses what that of macOS 14 lacks.
exec "${zig[@]}" c++ -target aarch64-macos.14.0 -g0 -fno-sanitize=all -Wno-nullability-completeness \
  -U_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS -D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1 "${words[@]}"
