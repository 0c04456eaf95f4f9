"""Damage to any format never gives fewer records with exit 0, unless docs/limits.md says so."""

import random
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats import registry

from support.values import lines
from support.workdir import ok, run

COUNT = 12
SAMPLES = [
    [{"id": i, "pair": [i / 4, -1.5], "word": f"w{i % 5}"} for i in range(COUNT)],
    [{"tokens": [i + 1, 7]} for i in range(COUNT)],
    [{"text": f"line {i}"} for i in range(COUNT)],
]
LIBRARIES = {"arrayrecord": "array_record"}
PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
every_format = pytest.mark.parametrize(
    "format",
    [each for each in registry.FORMATS.values() if each.writable],
    ids=lambda format: format.name,
)


def cut(rng, data):
    return data[: rng.randrange(1, len(data))]


def changed(rng, data):
    at, size = rng.randrange(len(data)), rng.choice([1, 4, 64, len(data)])
    old = data[at : at + size]
    flipped = bytes([old[0] ^ 1 << rng.randrange(8)]) + old[1:]
    return data[:at] + rng.choice([flipped, flipped, bytes(len(old))]) + data[at + size :]


def holed(rng, data):
    at = rng.randrange(len(data) - 1)
    return data[:at] + data[min(at + rng.choice([1, 8, 50, 512]), len(data) - 1) :]


ROWS = {cut: "Bytes are missing", holed: "Bytes are missing", changed: "Changed bytes hide records"}


def is_listed(damage, title):
    (row,) = (line for line in PAGE.splitlines() if line.startswith(f"| {ROWS[damage]}"))
    return title in row.split("|")[2].strip().split(", ")


def written(format, *options):
    """Its files, holding the first sample that it can."""
    if format.name in LIBRARIES and not find_spec(LIBRARIES[format.name]):
        pytest.skip(f"{LIBRARIES[format.name]} is not installed")
    name = "a" + "".join(format.suffixes[:1])
    words = ["concat", "--to", format.name, "-o", name, *options]
    assert any(not run(*words, stdin=lines(sample)).code for sample in SAMPLES)
    return format.file_names(name)


def spelled(format):
    """For --from, to read what was `written`."""
    return "raw:int64[2]" if format.name == "raw" else format.name


def losses(names, damage, seeds, *options):
    """The seeds whose damage lost records with exit 0. Any other outcome must be orderly."""
    whole = {name: Path(name).read_bytes() for name in names}
    assert len(ok("concat", names[0], *options).records) == COUNT
    found = []
    for seed in seeds:
        rng = random.Random(seed)
        name = rng.choice(names)
        Path(name).write_bytes(damage(rng, whole[name]))
        result = run("concat", names[0], *options)
        if result.code:
            assert result.code in (1, 3, 4), (damage.__name__, seed, result.stderr)
            assert any(each in result.stderr for each in names), (seed, result.stderr)
        elif result.stdout.count(b"\n") < COUNT:
            found.append(seed)
        Path(name).write_bytes(whole[name])
    return found


@pytest.mark.mostly_slow(every=5)
@every_format
@pytest.mark.parametrize("damage", ROWS)
def test_a_file_alone(format, damage, seeds):
    names = written(format, "--no-sidecar")
    told = ["--from", spelled(format)] * (not format.suffixes)
    assert not losses(names, damage, seeds(20), *told) or is_listed(damage, format.title)


@every_format
def test_compression_leaves_no_loss_unnoticed(format, seeds):
    names = written(format, "--no-sidecar", "--compress", "gzip")
    for damage in ROWS:
        assert not losses(names, damage, seeds(3), "--from", spelled(format)), damage


@pytest.mark.parametrize("damage", ROWS)
def test_a_sidecar_leaves_no_loss_unnoticed(damage, seeds):
    for format in registry.FORMATS.values():
        if format.keeps_sidecar and format.name not in LIBRARIES:
            names = written(format, "--force")
            if list(Path().glob("_*.dscli.json")):
                assert not losses(names, damage, seeds(5)), format.name
            for path in Path().iterdir():
                path.unlink()


@pytest.mark.parametrize("method", ["zlib", "zstd", "xz", "bzip2"])
def test_every_compression(method, seeds):
    names = written(registry.FORMATS["jsonl"], "--compress", method)
    for damage in ROWS:
        assert not losses(names, damage, seeds(5)), damage


@pytest.mark.parametrize("damage", ROWS)
def test_the_arrow_pipe(damage, seeds):
    Path("a.arrow").write_bytes(ok("concat", "--to", "arrow", stdin=lines(SAMPLES[0])).stdout)
    assert not losses(["a.arrow"], damage, seeds(20))


@pytest.mark.parametrize("damage", ROWS)
def test_parquet_of_several_row_groups_without_checksums(damage, seeds):
    table = pa.Table.from_pylist(SAMPLES[0])
    pq.write_table(table, "a.parquet", row_group_size=4, compression="none", store_schema=False)
    assert not losses(["a.parquet"], damage, seeds(25))


def test_a_row_group_that_vanishes_stops_the_read_there():
    pq.write_table(pa.table({"id": range(COUNT)}), "a.parquet", row_group_size=4)
    data = bytearray(Path("a.parquet").read_bytes())
    data[pq.read_metadata("a.parquet").row_group(1).column(0).data_page_offset + 1] ^= 2
    Path("a.parquet").write_bytes(data)
    result = run("take", "a.parquet", "-n", 6, code=3)
    assert len(result.records) == 4 and "a.parquet: record 4: " in result.stderr


def test_a_zip_whose_end_was_zeroed_is_not_empty():
    (name,) = written(registry.FORMATS["npz"])
    Path(name).write_bytes(Path(name).read_bytes()[:-18] + bytes(18))
    assert "zip archive" in run("count", name, code=3).stderr


def test_a_footer_that_pyarrow_aborts_on_is_damage(cli):
    """Its column becomes required, which its statistics contradict."""
    pq.write_table(pa.table({"id": range(COUNT)}), "a.parquet", store_schema=False)
    data = Path("a.parquet").read_bytes()
    Path("a.parquet").write_bytes(data.replace(b"\x25\x02\x18\x02id", b"\x25\x00\x18\x02id"))
    assert "damaged Parquet file" in cli("count a.parquet", code=3).stderr
