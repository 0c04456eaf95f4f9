"""A layout that dscli does not know needs no edit outside itself."""

import json
import os
from pathlib import Path

import pytest

from dscli import kernel
from dscli.formats.base import FileHeader, Format
from dscli.formats.jsonl import JSON
from dscli.layouts import registry
from dscli.layouts.base import Layout
from dscli.layouts.files.destination import FileDestination
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice, in_natural_order
from dscli.schema.types import LOOSE
from dscli.storage.store import store_for

OPENED = []


class Note(Format):
    """A file is one record, and describing it needs no read."""

    name = "note"

    def describe(self, source, options):
        return FileHeader(JSON, LOOSE, records=1)

    def read(self, context):
        OPENED.append(context.source.name)
        text = json.dumps({"text": b"".join(context.chunks()).decode()})
        yield kernel.rows_from_list([text.encode()], context.number)


class Notes(Layout):
    """A file named NOTES, beside one folder of notes for each split."""

    title, marker = "a folder of notes", "a NOTES file"

    def has_splits(self, folder):
        return Path(folder, "NOTES").exists()

    def find(self, folder, listed, search):
        if not self.has_splits(folder):
            return None
        split = os.path.join(folder, search.options.split or "train")
        entries = in_natural_order(store_for(split).list(split))
        search.split_files = {*(search.split_files or ()), *(entry.path for entry in entries)}
        declared = FileMetadata(folder, is_sidecar=False, count=1)
        return [
            FileSlice(DataFile(each, declared=declared, format=Note()), 0, 1) for each in entries
        ]

    def destination(self, stream, options):
        return Tallied(stream, options) if "tallied" in str(options.output) else None


class Tallied(FileDestination):
    def metadata(self, encoding, written):
        return {"TALLY": b"%d" % sum(file.records for part in written for file in part)}


@pytest.fixture(autouse=True)
def notes():
    for name in ("NOTES", "train/10", "train/9", "test/1"):
        Path("notes", name).parent.mkdir(parents=True, exist_ok=True)
        Path("notes", name).write_text(name)
    OPENED.clear()
    registry.register(layout := Notes())
    yield
    registry.LAYOUTS.remove(layout)


def test_it_finds_its_files_and_counts_without_opening_them(inline):
    assert inline("count notes --fast").text == "2\n" and not OPENED
    assert inline("concat notes").records == [{"text": "train/9"}, {"text": "train/10"}]
    assert inline("check notes").text == "ok: 2 records in 2 files\n"
    assert json.loads(inline("inspect notes --json").text)["files"][0]["format"] == "note"


def test_split_is_meant_for_its_folders_only(inline):
    inline.jsonl("a.jsonl", [{"n": 1}])
    assert inline("zip notes a.jsonl --split test").records == [{"text": "test/1", "n": 1}]
    refusal = inline("count a.jsonl --split test", code=2).stderr
    assert "a folder of notes (one with a NOTES file) or " in refusal and "TFDS" in refusal


def test_it_writes_its_own_metadata(inline):
    inline("concat notes -o tallied.jsonl --shards 2")
    assert Path("TALLY").read_text() == "2"


def test_check_names_each_split_that_is_missing_whole(inline):
    inline.jsonl("a.jsonl", [{"n": 1}])
    for split in ("train", "dev", "test"):
        inline(f"concat a.jsonl --tfds d --as-split {split} -o d")
    for split in ("dev", "test"):
        Path(f"d/d-{split}.tfrecord-00000-of-00001").unlink()
    report = json.loads(inline("check d --json", code=5).text)
    assert (report["fault_count"], report["records"]) == (2, 1)


def test_check_finds_a_damaged_sidecar_in_a_tfds_folder(inline):
    inline.jsonl("a.jsonl", [1])
    inline("concat a.jsonl --tfds d -o d")
    Path("d/_features.dscli.json").write_text("{")
    assert "the sidecar is damaged" in inline("check d", code=3).stderr
