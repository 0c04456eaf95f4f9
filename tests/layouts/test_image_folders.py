"""Folders in which each file is a record."""

import json
import os
import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dscli
from dscli import ReadConfig, Settings
from dscli.execution.cluster.sizing import divide_files
from dscli.layouts.slices import natural_key

from support.images import write_files, write_photos

PETS = "cat/2.jpg cat/10.JPG cat/deep/1.png Dog/1.jpg"
SPLITS = "Train/cat/1.jpg Train/dog/1.jpg Train/dog/2.jpg val/dog/3.jpg val/ant/1.jpg"


def without_images(inline, line):
    return inline(f"select {line} --drop image").records


def labels(inline, line):
    return {each["path"]: each.get("label", "none") for each in without_images(inline, line)}


def test_images_come_byte_for_byte_with_their_classes_in_natural_order(inline):
    files = write_photos("p", PETS)
    order = [("Dog/1.jpg", 0), ("cat/2.jpg", 1), ("cat/10.JPG", 1), ("cat/deep/1.png", 1)]
    expected = [{"image": files[path], "label": label, "path": path} for path, label in order]
    assert list(dscli.read("p")) == expected
    assert list(inline("head p/").records[0]) == ["image", "label", "path"]
    fields = json.loads(inline("inspect p --json").text)["fields"]
    assert fields["label"]["names"] == ["Dog", "cat"] and fields["image"]["image"]
    for output in ("a.parquet", "a.arrow", "a.tfrecord", "a.jsonl", "tfds --tfds pets"):
        inline(f"concat p -o {output}")
        assert list(dscli.read(output.split()[0])) == expected
    features = json.loads(pq.read_schema("a.parquet").metadata[b"huggingface"])["info"]["features"]
    assert features["image"] == {"_type": "Image"} and features["label"]["names"] == ["Dog", "cat"]


def test_without_class_folders_there_is_no_label(inline):
    write_photos("p", "b.jpg a.png")
    assert labels(inline, "p") == {"a.png": "none", "b.jpg": "none"}


def test_litter_is_skipped_and_other_files_are_a_warning(inline):
    write_photos("p", "cat/1.jpg cat/._1.jpg .git/a.jpg __MACOSX/cat/1.jpg")
    write_files("p", dict.fromkeys(["Thumbs.db", "cat/thumbs.db", ".DS_Store"], "x"))
    assert (labels(inline, "p"), inline("count p").stderr) == ({"cat/1.jpg": 0}, "")
    write_files("p", {"labels.txt": "1 cat\n", "notes/a.doc": "", "README.md": "# Pets"})
    os.mkfifo("p/cat/pipe.jpg")
    assert labels(inline, "p") == {"cat/1.jpg": 0}
    assert "left out 2 files that are no images: labels.txt and 1 more" in inline("count p").stderr
    with pytest.warns(dscli.DscliWarning, match="left out 2 files"):
        list(dscli.read("p"))


def test_class_ids_are_the_same_in_every_split(inline):
    write_photos("p", SPLITS)
    assert "--split: Train, val, or all" in inline("concat p", code=2).stderr
    assert list(labels(inline, "p --split train").values()) == [1, 2, 2]
    assert labels(inline, "p --split val") == {"val/ant/1.jpg": 0, "val/dog/3.jpg": 2}
    assert list(labels(inline, "p --split 'val[1:]+train[:1]'")) == [
        "val/dog/3.jpg",
        "Train/cat/1.jpg",
    ]
    assert list(labels(inline, "p --split train --even-split 1/2")) == ["Train/dog/2.jpg"]
    assert inline("count p --per-file").text == "3\tp/Train\n2\tp/val\n"
    assert "did you mean 'val'" in inline("count p --split valid", code=2).stderr
    inline.jsonl("a.jsonl", [{"n": 0}, {"n": 1}])
    assert len(inline("zip p a.jsonl --split val").records) == 2


def test_a_split_may_be_unlabelled_or_have_any_name(inline):
    write_photos("p", "train/cat/1.jpg test/1.jpg")
    assert labels(inline, "p --split test") == {"test/1.jpg": "none"}
    assert labels(inline, "p --split all") == {"test/1.jpg": None, "train/cat/1.jpg": 0}
    write_photos("p", "extra/1.jpg")
    assert "--split: extra, test, train, or all" in inline("concat p", code=2).stderr
    assert "--split selects from" in inline("count p/train --split train", code=2).stderr


def test_near_misses_name_the_way(inline):
    write_photos("p", "cat/2.jpg dog/1.jpg")
    assert "no label; to have it, name p" in inline("count p/cat p/dog/").stderr
    assert "did you mean 'label'" in inline("count p --fields lable", code=2).stderr
    assert "did you mean 'images'" in inline("count p --from image", code=2).stderr
    assert "--from images" in inline("count p/cat/2.jpg", code=3).stderr


def test_folders_of_other_classes_do_not_mix(inline):
    write_photos(".", "a/cat/1.jpg b/dog/1.jpg")
    assert "[cat] in a but [dog] in b" in inline("concat a b", code=4).stderr


@pytest.mark.parametrize(
    "name, text",
    [
        ("metadata.csv", "file_name,text,n\nb/10.jpg,007,2\nb/9.jpg,x,1\n"),
        ("METADATA.CSV", "\ufefftext;n; file_name\r\n007;2;b\\10.jpg\r\n;;\r\nx;1;./b/9.jpg\r\n"),
        ("b/metadata.csv", "file_name,text,n\n10.jpg,007,2\n9.jpg,x,1\n"),
        (
            "metadata.jsonl",
            '{"file_name":"b/10.jpg","text":"007","n":2}\n{"text":"x","n":1,"file_name":"b/9.jpg"}',
        ),
        (
            "b/metadata.jsonl",
            '{"file_name":"10.jpg","text":"007","n":2}\n{"text":"x","n":1,"file_name":"9.jpg"}\n',
        ),
    ],
)
def test_metadata_adds_its_columns_in_place_of_the_label(inline, name, text):
    write_photos("p", "b/9.jpg b/10.jpg")
    write_files("p", {name: text})
    expected = [
        {"text": "x", "n": 1, "path": "b/9.jpg"},
        {"text": "007", "n": 2, "path": "b/10.jpg"},
    ]
    assert without_images(inline, "p") == expected
    inline("concat p -o a.parquet")
    assert without_images(inline, "a.parquet") == expected
    assert labels(inline, "p --from images --label-from-folder") == {"b/9.jpg": 0, "b/10.jpg": 0}


def test_metadata_takes_the_options_of_csv(inline):
    write_photos("p", "1.jpg")
    write_files("p", {"metadata.csv": "file_name,who,id\n1.jpg,Zoë,007\n".encode("cp1252")})
    assert "--encoding cp1252" in inline("count p", code=3).stderr
    found = without_images(inline, "p --encoding cp1252 --cast id=int64")
    assert found == [{"who": "Zoë", "id": 7, "path": "1.jpg"}]


@pytest.mark.parametrize(
    "rows, code, message",
    [
        ("file_name\n1.jpg", 1, "p/2.jpg: the image has no row in p/metadata.csv"),
        ("file_name\n2.jpg", 1, "p/1.jpg: the image has no row in p/metadata.csv"),
        (
            "file_name\n1.jpg\n3.jpg\n2.jpg",
            1,
            "line 3: field 'file_name': there is no image p/3.jpg",
        ),
        ("file_name\n1.jpg\n2.jpg\n../x.jpg", 1, "there is no image p/../x.jpg"),
        (
            "file_name\n1.jpg\n2.jpg\n1.jpg",
            1,
            "p/1.jpg has a row already, in p/metadata.csv line 2",
        ),
        ("name\n1.jpg\n2.jpg", 1, "line 2: the row has no text in file_name"),
        ("file_name,path\n1.jpg,a\n2.jpg,b", 4, "field 'path'"),
    ],
)
def test_images_and_rows_must_match_before_any_record_goes_out(inline, rows, code, message):
    write_photos("p", "1.jpg 2.jpg")
    write_files("p", {"metadata.csv": rows})
    result = inline("concat p", code=code)
    assert message in result.stderr and not result.stdout
    assert message in inline("check p", code=code).stderr


def test_each_split_has_its_own_metadata_or_shares_one(inline):
    write_photos("p", "train/1.jpg test/1.jpg val/1.jpg")
    write_files("p/train", {"metadata.csv": "file_name,x\n1.jpg,1\n"})
    write_files("p", {"metadata.csv": "file_name,x\ntest/1.jpg,0.5\nval/1.jpg,2\n"})
    assert [each["x"] for each in without_images(inline, "p --split val+test+train")] == [2, 0.5, 1]
    assert without_images(inline, "p --split val") == [{"x": 2, "path": "val/1.jpg"}]


@pytest.mark.parametrize("name", ["index.json", "records"])
def test_one_image_does_not_outweigh_a_data_file(inline, name):
    write_photos("p", "cat/1.jpg")
    inline.jsonl(f"p/{name}", [{"file_name": "cat/1.jpg", "n": 1}])
    result = inline("concat p")
    assert result.records == [{"file_name": "cat/1.jpg", "n": 1}]
    assert "--from images" in result.stderr
    assert without_images(inline, "p --from images")[0]["path"] == "cat/1.jpg"


def test_a_plot_among_data_files_makes_no_image_folder(inline):
    write_photos("p", "a/plot.png")
    inline.jsonl("p/a/part.jsonl", [1])
    assert "--from images" in inline("count p", code=5).stderr


def test_any_files_are_copied_as_they_are(inline):
    files = write_files("d", {"neg/1.gz": b"\x1f\x8b", "pos/a/2.txt": b"\xff", "pos/b": b""})
    assert list(dscli.read("d", format="files")) == [
        {"data": data, "path": path} for path, data in files.items()
    ]
    labelled = dscli.read("d", format="files", label_from_folder=True)
    assert [each["label"] for each in labelled] == [0, 1, 1]
    assert [each["path"] for each in dscli.read(["d/neg/1.gz", "d/pos/**"], format="files")] == [
        f"d/{path}" for path in files
    ]
    assert "needs --from files" in inline("count d --label-from-folder", code=2).stderr
    inline("count d/neg --from files --label-from-folder", code=2)
    inline("count d/neg/1.gz --from files --label-from-folder", code=2)
    inline("count - --from files", code=2)
    assert "holds no images" in inline("count d --from images", code=5).stderr
    assert "--max-record-size" in inline("count d --from files --max-record-size 1", code=3).stderr


def test_links_are_followed_and_a_broken_one_is_an_error(inline):
    write_photos(".", "p/cat/1.jpg elsewhere/1.jpg")
    os.symlink("../elsewhere", "p/dog")
    assert labels(inline, "p") == {"cat/1.jpg": 0, "dog/1.jpg": 1}
    os.symlink("gone", "p/dog/2.jpg")
    assert "p/dog/2.jpg" in inline("concat p -o a.tfrecord", code=5).stderr
    assert not Path("a.tfrecord").exists()
    assert len(inline("head p -n 2").records) == 2
    assert inline("count p --fast").text == inline("count p --fields path").text == "3\n"
    os.symlink("..", "p/cat/up")
    assert "leads back" in inline("count p", code=5).stderr


def test_a_name_that_is_not_utf8_is_escaped_with_a_warning(inline):
    write_photos("p", [os.fsdecode(b"caf\xe9/1.jpg")])
    assert labels(inline, "p") == {"caf\\xe9/1.jpg": 0}
    assert "not UTF-8" in inline("count p").stderr


@pytest.mark.slow
def test_thousands_of_files_keep_their_order_rows_and_shares(inline):
    draw = random.Random(0)
    parts = ["a", "B", "é", "0", "00", "7", "10", "-", " "]
    names = {f"{draw.choice('ab')}/x{''.join(draw.choices(parts, k=5))}.jpg" for _ in range(2600)}
    write_files("p", {name: name for name in names})
    inline.jsonl("p/metadata.jsonl", [{"file_name": name, "same": name} for name in names])
    options = {"format": "images", "settings": Settings(memory=20_000)}
    expected = sorted(names, key=natural_key)
    assert list(dscli.read("p", **options)) == [
        {"image": name.encode(), "same": name, "path": name} for name in expected
    ]
    shares = [
        [each["path"] for each in dscli.read("p", config, **options)]
        for config in (ReadConfig(input_context=(at, 2), shuffle_files=True) for at in (0, 1))
    ]
    assert sorted(shares[0] + shares[1], key=natural_key) == expected
    assert shares[0] != sorted(shares[0], key=natural_key) and len(shares[0]) > len(names) / 3
    report = json.loads(inline("inspect p --from images --json").text)
    assert [(file["path"], file["records"]) for file in report["files"]] == [("p", len(names))]


def test_a_lock_notices_a_changed_image(inline):
    write_photos("p", PETS)
    inline("check p --write-lock p.lock")
    inline("check p --lock p.lock")
    Path("p/cat/2.jpg").write_bytes(b"other")
    inline("check p --lock p.lock", code=1)


def test_supervised_names_two_fields_of_a_tfds_folder(inline):
    write_photos("p", PETS)
    inline("concat p --tfds pets --supervised image,label -o pets")
    keys = json.loads(Path("pets/dataset_info.json").read_text())["supervisedKeys"]
    assert keys == {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}}
    refusal = inline("concat p --tfds b --supervised image,lable -o b", code=2).stderr
    assert "did you mean 'label'" in refusal and not Path("b").exists()
    inline("concat p --tfds b --supervised image -o b", code=2)
    inline("concat p --supervised image,label -o b.tfrecord", code=2)


@pytest.mark.slow
def test_a_bucket_reads_as_a_folder_does_and_takes_extracted_files(inline, s3):
    files = write_photos("p", SPLITS + " val/.hidden/1.jpg")
    for name, content in files.items():
        s3.put(f"p/{name}", content)
    assert inline(f"concat {s3.url}/p --split all").text == inline("concat p --split all").text
    line = f"extract p --split val -o '{s3.url}/out/{{path}}'"
    inline(line)
    assert s3.contents()["out/val/ant/1.jpg"] == files["val/ant/1.jpg"]
    assert "--force" in inline(line, code=2).stderr


@pytest.mark.slow
def test_a_cluster_shares_out_one_folder(inline, cluster):
    write_photos("p", [f"{n % 3}/{n}.jpg" for n in range(20)])
    inline("resize p --size 8 then shuffle -o a.tfrecord")
    spread = f"-o {inline / 'b.tfrecord'} --cluster {cluster.scheduler.address}"
    inline(f"resize {inline / 'p'} --size 8 then shuffle {spread}")
    slices = dscli.read("p", fields="image").plan.read.slices()
    assert len(divide_files([each.file.entry.size or 0 for each in slices], slots=2)) > 1
    assert Path("a.tfrecord").read_bytes() == Path("b.tfrecord").read_bytes()
