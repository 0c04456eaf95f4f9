#!/usr/bin/env bash
# Installs dscli outside the checkout, as users do, and runs the demo with it:
# from a wheel built from the sdist (Python 3.10, numpy 1.26, tokenizers 0.2x), and from a git URL
# (3.13, numpy 2, no extra).
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

find_python() {
  local found
  for found in "python$1" "$(pyenv root 2>/dev/null || true)"/versions/"$1".*/bin/python; do
    if "$found" -c '' 2>/dev/null; then echo "$found"; return; fi
  done
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$work/python$1" -c conda-forge "python=$1" >&2
    echo "$work/python$1/bin/python"
    return
  fi
  echo "This check needs Python $1." >&2
  return 1
}

run_demo() {
  PATH="$work/$1/bin:$PATH" bash sample_data/demo.sh >"$1.log"
  "$1/bin/python" -c '
import sys, numpy, dscli, pathlib
package = pathlib.Path(dscli.__file__).parent
for name in "py.typed", "kernel/_native.pyi", "reports/inspect/page.css":
    assert (package / name).is_file(), f"the wheel lacks {name}"
assert not list(package.rglob("*.[ch]pp")), "the wheel holds C++"
assert next(iter(dscli.read("sample_data/labels.npy").batch(4))).shape == (4,)
dscli.read("sample_data/captions.jsonl").write(sys.argv[1] + ".parquet")
assert dscli.read(sys.argv[1] + ".parquet").count() == 100
print("The demo runs on Python", sys.version.split()[0], "with numpy", numpy.__version__)' "$1"
  # How an exiting Python treats its daemon threads differs between versions.
  for place in $("$1/bin/python" "$checkout/tests/kernel/exiting.py"); do
    timeout 120 "$1/bin/python" "$checkout/tests/kernel/exiting.py" "$place"
  done
}

cp -r "$checkout/sample_data" .
git clone --quiet "$checkout" source
"${PYTHON:-python3}" -m build --sdist --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

python=$(find_python 3.10)
"$python" -m venv old
old/bin/pip wheel --quiet --no-deps --wheel-dir dist dist/dscli-*.tar.gz
old/bin/pip install --quiet "$(echo dist/dscli-*.whl)[text]" 'numpy==1.26.*'
run_demo old

python=$(find_python 3.13)
"$python" -m venv new
new/bin/pip install --quiet "git+file://$work/source" 'numpy>=2'
run_demo new
