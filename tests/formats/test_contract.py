"""What every format must do, as far as its traits promise it."""

import gzip
import json
import pickle
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import dscli
from dscli.formats import registry
from dscli.formats.base import Encoding, PlainSink
from dscli.formats.jsonl import Jsonl
from dscli.runtime.options import Option

from support.toy_format import TOY
from support.workdir import ok, run

FORMATS = [*registry.FORMATS.values(), TOY]
RECORDS = [{"id": i, "pair": [i / 4, -1.5], "word": f"w{i * 7919 % 1000:03}"} for i in range(300)]
TOKENS = [{"tokens": [i, i * 7919 % 1000]} for i in range(300)]
LIBRARIES = {"arrayrecord": "array_record"}


def formats(trait=lambda format: True):
    chosen = [format for format in FORMATS if format.suffixes and format.writable and trait(format)]
    return pytest.mark.parametrize("format", chosen, ids=lambda format: format.name)


def is_one_file(format):
    return len(format.file_names("a")) == 1


@pytest.fixture(autouse=True)
def source(inline, monkeypatch, request):
    if "format" in request.fixturenames:
        format = request.getfixturevalue("format")
        if format.name in LIBRARIES:
            pytest.importorskip(LIBRARIES[format.name])
        if format.one_field:
            monkeypatch.setitem(globals(), "RECORDS", TOKENS)
    monkeypatch.setitem(registry.FORMATS, TOY.name, None)  # so that it is removed again
    registry.register(TOY)
    inline.jsonl("source.jsonl", RECORDS)


def written(format, *options, stem="a", ending=""):
    path = Path(stem + format.suffixes[0] + ending)
    ok("concat", "source.jsonl", "-o", path, *options)
    return path


def content(format, path):
    return [Path(name).read_bytes() for name in format.file_names(str(path))]


def records(*words, stdin=b""):
    return ok("concat", *words, stdin=stdin).records


def piped(format, *options):
    return ok("concat", "source.jsonl", "--to", format.name, *options).stdout


def told(format):
    """What a nameless input needs."""
    return ["--from", format.name] * format.takes_any_text


def plain(found):
    """A format that lost its sidecar may give a scalar as a list of one, or a list as text.

    It may also add a key, and suffixes.
    """
    found = [
        {**r, "pair": json.loads(r["pair"])} if type(r.get("pair")) is str else r for r in found
    ]
    return [
        {
            key.partition(".")[0]: value[0] if type(value) is list and len(value) == 1 else value
            for key, value in record.items()
            if key != "__key__"
        }
        for record in found
    ]


@formats()
def test_records_come_back(format):
    assert records(written(format)) == RECORDS
    assert bool(list(Path().glob("_*.dscli.json"))) == format.keeps_sidecar


@formats()
def test_a_copy_has_the_same_bytes(format):
    first, second = written(format), Path("b" + format.suffixes[0])
    ok("concat", first, "-o", second)
    assert content(format, second) == content(format, first)


@formats(lambda format: is_one_file(format) and not format.takes_any_text)
def test_every_suffix_names_it_and_the_content_outranks_the_name(format):
    for suffix in format.suffixes:
        assert registry.format_of_name(f"a-00001-of-00002{suffix.upper()}.gz") is format
    data = written(format).read_bytes()
    for name in ["nameless", *(f"b{other.suffixes[0]}" for other in FORMATS if other.suffixes)]:
        Path(name).write_bytes(data)
        assert json.loads(ok("inspect", name, "--json").text)["files"][0]["format"] == format.name


@formats()
def test_a_failed_download_is_named(format):
    path = Path("a" + format.suffixes[0])
    path.write_text("<html>Not found</html>")
    assert f"{format.title} file: it is an HTML page" in run("count", path, code=3).stderr


@pytest.mark.mostly_slow(every=5)
@formats()
@pytest.mark.parametrize("ending", [".gz", ".zz", ".zst"])
def test_compression(format, ending):
    path = written(format, ending=ending)
    assert records(path) == RECORDS
    if ending == ".gz" and is_one_file(format):
        assert plain(records(*told(format), stdin=gzip.decompress(path.read_bytes()))) == RECORDS
    path.write_bytes(path.read_bytes()[:-3])
    assert str(path) in run("count", path, code=3).stderr


@formats(is_one_file)
def test_pipes(format):
    data = piped(format)
    assert data.startswith(format.pipe_start)
    assert plain(records(*told(format), stdin=data)) == RECORDS
    assert (
        plain(records("--from", format.name, stdin=piped(format, "--compress", "zstd"))) == RECORDS
    )
    assert plain(records(*told(format), "--repeat", 2, stdin=data)) == RECORDS * 2
    if format.is_text:
        assert re.sub("\r?\n|\t", "", data.decode()).isprintable()


@formats()
def test_a_producer_that_fails_early_still_starts_its_pipe(format):
    assert run("concat", "absent", "--to", format.name, code=5).stdout == format.pipe_start
    if format.pipe_start:
        run("count", stdin=format.pipe_start, code=3)


@formats(lambda format: is_one_file(format) and not format.streams)
def test_an_endless_stream_is_refused_unless_it_streams(format):
    result = run("concat", "source.jsonl", "--repeat-filenames", "--to", format.name, code=2)
    assert f"{format.name} needs the whole stream" in result.stderr


@pytest.mark.mostly_slow(every=5)
@formats()
@pytest.mark.parametrize("option", [("--shards", 3), ("--shard-records", 100)])
def test_shards_and_their_names(format, option):
    suffix, name = format.suffixes[0], written(format, *option, stem="d/a")
    pattern = f"a{suffix}-{{}}" if format.numbered_last else f"a-{{}}{suffix}"
    shards = sorted(Path("d").glob(f"a*{suffix}*"))
    assert [path.name for path in shards] == [pattern.format(f"0000{i}-of-00003") for i in range(3)]
    assert records(shards[1]) == RECORDS[100:200]
    assert records("d") == records(f"{name}@3") == RECORDS
    for name in (names := format.file_names(str(shards[1]))):
        Path(name).unlink()
    assert "00001-of-00003" in run("count", "d", code=5).stderr
    assert names[0] in run("check", "d", code=5).stderr


@formats()
def test_counts(format):
    path = written(format)
    assert ok("count", path).text == ok("count", path, "--fast").text == "300\n"


@formats()
def test_a_file_without_records(format):
    empty = "empty" + format.suffixes[0]
    ok("take", written(format), "-n", 0, "-o", empty)
    assert ok("count", empty).text == "0\n"
    assert records(empty, "a" + format.suffixes[0]) == RECORDS


@formats(is_one_file)
def test_sound_records_come_before_damage_and_its_place(format):
    data = piped(format)
    cut = data[: len(data) * 2 // 3 + 1]
    # Nothing shows a cut within the last cell of a row.
    Path("cut").write_bytes(cut.rpartition(b"[")[0] if format.takes_any_text else cut)
    result = run("concat", "cut", *told(format), code=3)
    found = plain(result.records)
    assert found == RECORDS[: len(found)] and "cut: " in result.stderr
    if format.salvageable:
        place = f"line {len(found) + 1}" if format.unit == "line" else f"record {len(found)}"
        assert len(found) > 150 and f"cut: {place}" in result.stderr
        assert plain(ok("take", "cut", "-n", len(found)).records) == found
    checked = run("check", "cut", "--json", *told(format), code=3)
    assert json.loads(checked.text)["records"] == len(found)


@formats()
def test_a_later_stage_names_the_place_of_a_record(format):
    path = written(format)
    line = 1 + path.read_bytes().partition(b"w433")[0].count(b"\n")
    place = {"line": f"line {line}: ", "byte": r"record 7, byte \d+: ", "record": "record 7: "}
    field = "tokens[0]" if format.one_field else "id"
    result = run("check", path, "--require", f"{field} != 7", code=1)
    assert re.search(f"{format.file_names(str(path))[0]}: {place[format.unit]}", result.stderr)


@formats()
def test_a_lock_notices_one_changed_value(format, inline):
    path = written(format)
    assert ok("check", path, "--write-lock", "a.lock").text.startswith("ok: 300 records in 1 file")
    ok("check", written(format, "--force", "--compress", "gzip"), "--lock", "a.lock")
    inline.jsonl(
        "source.jsonl", [RECORDS[1] if format.one_field else {**RECORDS[0], "id": 1}, *RECORDS[1:]]
    )
    run("check", written(format, "--force"), "--lock", "a.lock", code=1)


@formats(is_one_file)
def test_repair(format):
    data = piped(format)
    Path("cut").write_bytes(data[:-3])
    result = run("repair", "cut", *told(format), code=0 if format.salvageable else 2)
    if format.salvageable:
        assert plain(result.records) == RECORDS[:-1]
        assert re.search(rf"skipped bytes \d+\.\.{len(data) - 3}", result.stderr)
    else:
        assert f"not {format.name}" in result.stderr


@formats(lambda format: format.resumes)
def test_repair_goes_on_after_damage(format):
    data = piped(format)
    Path("holed").write_bytes(data[:1000] + bytes(5) + data[1005:])
    found = plain(ok("repair", "holed").records)
    assert len(found) >= 298 and found == [record for record in RECORDS if record in found]


@formats(lambda format: format.salvageable)
def test_repair_warns_of_garbled_records_unless_they_have_checksums(format):
    data = bytearray(gzip.compress(piped(format)))
    data[-6] ^= 1
    Path("bad").write_bytes(data)
    assert ("may be altered" in ok("repair", "bad").stderr) != format.checksummed


@formats()
def test_index_and_members(format):
    path = written(format)
    result = run("index", path, code=0 if format.seekable else 2)
    if format.seekable:
        assert sum(map(int, result.text.splitlines()[-1].split())) == path.stat().st_size
    result = run("concat", f"{path}:id", code=0 if format.has_members else 2)
    assert result.records == list(range(300)) * format.has_members


@formats()
def test_the_bytes_do_not_depend_on_threads_or_batches(format):
    first = written(format, "--repeat", 20, "--threads", 1)
    second = written(format, "--repeat", 20, "--threads", 3, "--override-buffer-size", 99, stem="b")
    assert content(format, first) == content(format, second)


@formats(lambda format: not format.one_field)
def test_float32_rounds(format, inline):
    inline.jsonl("source.jsonl", [{"x": 0.123456789012, "y": 1}])
    assert records(written(format, "--float32")) == [{"x": 0.12345679, "y": 1}]


@formats(is_one_file)
def test_it_works_after_pickling(format, monkeypatch):
    before = piped(format)
    monkeypatch.setitem(registry.FORMATS, format.name, pickle.loads(pickle.dumps(format)))
    assert piped(format) == before and plain(records(*told(format), stdin=before)) == RECORDS


@pytest.mark.parametrize("writing", [False, True])
def test_every_own_option_is_declared_under_its_flag_with_a_default(writing):
    groups = registry.option_groups(writing)
    assert (TOY.write_options if writing else TOY.read_options) in groups
    for group in groups:
        group()
        for field in fields(group):
            (declared,) = field.type.__metadata__
            assert isinstance(declared, Option)
            assert declared.names[0].split("/")[0] == "--" + field.name.replace("_", "-")


def test_only_what_was_added_is_registered():
    assert registry.registered() == (TOY,)


def test_own_options_reach_their_format():
    path = written(TOY, "--toy-mask", 5)
    assert records(path, "--toy-unmask", 5) == RECORDS
    assert [record["id"] for record in dscli.read(path, toy_unmask=5)] == list(range(300))
    dscli.read("source.jsonl").write("b.toy", toy_mask=5)
    assert Path("b.toy").read_bytes() == path.read_bytes()
    run("count", path, code=3)
    for command in ("check", "repair"):
        ok(command, path, "--toy-unmask", 5)


def test_an_own_option_needs_only_one_input_of_its_format():
    path, unmask = written(TOY, "--toy-mask", 5), ("--toy-unmask", 5)
    assert records("source.jsonl", path, *unmask) == RECORDS * 2
    ok("diff", "source.jsonl", path, *unmask)
    ok("diff", "source.jsonl", "-", *unmask, stdin=path.read_bytes())
    ok("diff", "-", path, *unmask, stdin=Path("source.jsonl").read_bytes())


@pytest.mark.parametrize(
    "line",
    [
        "count source.jsonl --toy-unmask 1",
        "check source.jsonl --toy-unmask 1",
        "repair source.jsonl --toy-unmask 1",
        "diff source.jsonl - --toy-unmask 1",
        "concat source.jsonl --toy-mask 1",
        "concat source.jsonl --toy-mask 1 --tfds a -o a",
    ],
)
def test_an_own_option_that_would_do_nothing_is_refused(line):
    assert "mask is for TOY" in run(*line.split(), stdin=b"1\n", code=2).stderr


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="unexpected keyword argument 'toy_unmasc'"):
        dscli.read("source.jsonl", toy_unmasc=1)


class Counted(Jsonl):
    """Two files: the lines, and their number."""

    name, suffixes = "counted", (".lines", ".count")

    def file_names(self, path):
        return [path.rpartition(".")[0] + suffix for suffix in self.suffixes]

    def unsettled_encoding(self, stream, options):
        return Encoding(super().unsettled_encoding(stream, options).convert, CountingSink)


class CountingSink(PlainSink):
    count = 0

    def write(self, rows):
        super().write(rows)
        self.count += len(rows)

    def finish(self):
        return [[b"%d" % self.count]]


def test_an_output_of_two_files_is_committed_and_replaced_as_one(monkeypatch, inline):
    monkeypatch.setitem(registry.FORMATS, "counted", Counted())
    ok("concat", "source.jsonl", "-o", "a.count")
    assert Path("a.count").read_text() == "300" and records("a.lines") == RECORDS
    Path("a.lines").unlink()
    assert "a.count: the output exists" in inline("cat source.jsonl -o a.lines", code=2).stderr
    inline("concat source.jsonl -o d/a.lines --shards 3")
    inline("concat source.jsonl -o d/a.lines --shards 1 --force")
    assert inline.names("d") == ["a-00000-of-00001.count", "a-00000-of-00001.lines"]
    assert "needs -o" in inline("concat source.jsonl --to counted", code=2).stderr


def test_a_format_may_be_only_for_reading(monkeypatch):
    monkeypatch.setattr(TOY, "writable", False)
    assert "only for reading" in run("concat", "source.jsonl", "-o", "a.toy", code=2).stderr


def test_the_registry_loads_no_format_s_libraries():
    code = "import sys, dscli.formats.registry; print({'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


@pytest.mark.parametrize("cut", [2, 4])
def test_the_start_of_a_tfrecord_is_not_wide_json(cut):
    Path("a.tfrecord").write_bytes(b"1\0\0\0"[:cut])
    run("count", "a.tfrecord", code=3)
