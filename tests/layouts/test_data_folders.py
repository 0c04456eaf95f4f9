"""A folder or a glob gives all of its data, and nothing else as data."""

import os
from pathlib import Path

import pytest

import dscli

from support.images import write_files

ONE = '{"n":1}\n'


def folder(paths):
    write_files("d", dict.fromkeys(paths.split(), ONE))


@pytest.mark.parametrize(
    "beside",
    [
        "README.txt README_en LICENSE-MIT COPYING CITATION.cff SHA256SUMS a.jsonl.md5 _SUCCESS",
        "manifest.json 00_stats.json dataset-metadata.json",
        "load.py assets/1.png assets/2.png .git/a.jsonl _temporary/a.jsonl sub/README.md",
    ],
)
def test_what_stands_beside_data_is_passed_over(inline, beside):
    folder(f"a.jsonl {beside}")
    assert inline("concat d --strict").records == [{"n": 1}]


def test_data_may_be_named_almost_like_that(inline):
    folder("a.jsonl license.jsonl player_stats.json")
    assert inline("count d").text == "3\n"
    write_files("e", {"a.md": "a", "b.txt": "b", "README.md": "c"})
    assert inline("concat e --from text").records == [{"text": "a"}, {"text": "b"}]


@pytest.mark.parametrize(
    "paths, cure, count",
    [
        ("a.jsonl more/b.jsonl", "'d/*.jsonl'", 1),
        ("a.jsonl more/b.jsonl", "'d/**'", 2),
        ("top.jsonl k=a/1.jsonl k=b/1.jsonl", "'d/k=*'", 2),
        ("k=a/1.jsonl late/1.jsonl", "d/late", 1),
        ("metadata.jsonl clips/a.wav", "--from files", 2),
        ("metadata.jsonl a.wav", "--from files", 2),
        ("attributes.json 0/0", "--from files", 2),
        ("labels.jsonl a/1.png b/1.png", "--from images", 2),
        ("labels.jsonl 1.png 2.png", "d/labels.jsonl", 1),
        ("train.jsonl test.jsonl train/1.png train/2.png test/1.png", "d/test.jsonl", 1),
        ("train/metadata.jsonl train/a.jsonl", "--from files", 2),
        ("0.json 1.json manifest.json", "--from files", 3),
        ("t.jsonl t-00000-of-00001.jsonl", "d/t.jsonl@1", 1),
        ("t.jsonl t.jsonl-00000-of-00001", "d/t.jsonl@1", 1),
        ("t-00000-of-00001.jsonl t-00000-of-00002.jsonl", "d/t.jsonl@1", 1),
        ("t.jsonl t.ndjson", "d/t.ndjson", 1),
    ],
)
def test_two_readings_are_refused_with_a_cure_that_works(inline, paths, cure, count):
    folder(paths)
    result = inline("concat d", code=2)
    assert cure in result.stderr and not result.stdout
    assert inline(f"count {'d ' * cure.startswith('--')}{cure}").text == f"{count}\n"


@pytest.mark.parametrize(
    "first, later",
    [("a.jsonl", "old/b.jsonl"), ("k=a/1.jsonl", "logs/1.jsonl"), ("a.jsonl manifest.json", "")],
)
def test_a_lock_keeps_the_reading_that_it_took(inline, first, later):
    folder(first)
    inline("check", *(f"d/{path}" for path in first.split()), "--write-lock", "d.lock")
    folder(later)
    inline("check d --lock d.lock")
    folder(first.split()[0].replace(".jsonl", "x.jsonl"))
    assert "it is not in the lock" in inline("check d --lock d.lock", code=1).stderr


def test_a_stray_file_is_a_warning_in_python_too(inline):
    folder("a.jsonl plot.png")
    with pytest.warns(dscli.DscliWarning, match=r"left out 1 file of no data format.*plot\.png"):
        assert list(dscli.read("d")) == [{"n": 1}]


def test_a_loop_of_links_is_an_error(inline):
    folder("a.jsonl sub/README.md")
    os.symlink("..", "d/sub/up")
    assert "leads back" in inline("count d", code=5).stderr


def test_img2dataset_is_its_shards(inline):
    inline("concat -o d/00000.tar", stdin='{"__key__": "0", "txt": "a"}')
    inline("concat -o d/00000.parquet", stdin='{"key": "0"}\n{"key": "1"}')
    folder("00000_stats.json")
    assert inline("concat d").records == [{"__key__": "0", "txt": "a"}]


def test_a_glob_reads_files_and_folders_but_no_readme(inline):
    write_files("d", {"README.md": "# A", "_SUCCESS": "", "_temporary/0/a.jsonl": "0"})
    write_files("d", {"a.jsonl": "1", "b/1.jsonl": "2", "c.jsonl": "3"})
    Path("d/empty").mkdir()
    assert inline("concat d/*").records == inline("concat d/**").records == [1, 2, 3]


def test_a_lost_shard_is_missed_however_the_rest_is_named(inline):
    for n in (0, 1, 3):
        inline.jsonl(f"x-0000{n}-of-00004.jsonl", [n])
    for inputs in ("x-*", "x-00000*", "x-00000-of-00004.jsonl x-00001-of-00004.jsonl"):
        assert "missing: 00002-of-00004" in inline(f"concat {inputs}", code=5).stderr
    assert inline("concat x-* --allow-missing --strict").records == [0, 1, 3]
    assert inline("concat x-00001-of-00004.jsonl --strict").records == [1]
    assert inline("concat x-{00000..00001}-of-00004.jsonl --strict").records == [0, 1]
    inline.jsonl("x-00002-of-00004.jsonl", [2])
    assert inline("concat x-0000[12]*").records == [1, 2]
