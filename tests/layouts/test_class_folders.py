"""Which folders are an image's class."""

import json
from pathlib import Path

import pytest

from support.images import write_files


def labelled(inline, paths, options=""):
    """The class of each of the paths, and the names of all classes."""
    write_files("p", dict.fromkeys(paths.split(), "x"))
    names = json.loads(inline(f"inspect p {options} --json").text)["fields"]["label"]["names"]
    ids = {each["path"]: each["label"] for each in inline(f"concat p {options}").records}
    return [ids[path] if ids[path] is None else names[ids[path]] for path in paths.split()], names


@pytest.mark.parametrize(
    "paths, options, classes",
    [
        ("pets/cat/1.png pets/dog/1.png", "", "cat dog"),
        ("a/b/cat/1.png a/b/dog/1.png", "", "cat dog"),
        ("cat/images/1.png dog/images/1.png", "", "cat dog"),
        ("cat/1.png cat/a/1.png cat/b/1.png dog/1.png", "", "cat cat cat dog"),
        ("car/1.png train/1.png", "", "car train"),
        ("cat/1.png dog/1.png test/1.png", "", "cat dog test"),
        ("bullet_train/1.png cat/1.png test_tube/1.png", "", "bullet_train cat test_tube"),
        ("bullet_train/1.png freight_train/1.png", "", "bullet_train freight_train"),
        ("test/1.png train/1.png", "--from images --label-from-folder", "test train"),
        ("training/cat/1.png testing/dog/1.png", "--split all", "cat dog"),
        ("train/car/1.png train/train/1.png val/train/1.png", "--split all", "car train train"),
        ("x/train/all/cat/1.png x/val/all/dog/1.png", "--split all", "cat dog"),
        ("a_train/a_train/cat/1.png a_test/a_test/dog/1.png", "--split all", "cat dog"),
        ("cat/train/1.png dog/train/1.png", "", "cat dog"),
    ],
)
def test_the_class_is_found(inline, paths, options, classes):
    assert labelled(inline, paths, options)[0] == classes.split()


@pytest.mark.parametrize(
    "paths, classes",
    [
        ("pet/cat/1.png pet/dog/1.png plant/oak/1.png", ["pet", "pet", "plant"]),
        ("cover.png cat/1.png", [None, "cat"]),
        ("pets/cover.png pets/cat/1.png pets/dog/1.png", ["pets", "pets", "pets"]),
    ],
)
def test_two_readings_need_an_option(inline, paths, classes):
    assert labelled(inline, paths, "--from images --label-from-folder")[0] == classes
    assert "--label-from-folder" in inline("concat p", code=2).stderr
    assert len(inline("concat p --fields image,path").records) == len(classes)
    assert inline("count p").text == f"{len(classes)}\n"


def test_a_lock_that_has_the_folder_as_one_input_holds_it_so(inline):
    write_files("p", {"training/cat/1.png": '{"n":1}\n', "testing/dog/1.png": '{"n":1}\n'})
    inline("check p --write-lock p.lock")
    lock = json.loads(Path("p.lock").read_text())
    assert [file["path"] for file in lock["files"]] == ["p/testing", "p/training"]
    inline("check p --lock p.lock")
    sha256 = "6766b85155241f356ea92c0a506c0c6e1676d6544d9db6cfbc7d2d9b39f02ce4"
    lock["files"] = [{"path": "p", "records": 2, "sha256": sha256}]
    Path("p.lock").write_text(json.dumps(lock))
    inline("check p --lock p.lock")


def test_an_empty_folder_is_a_class_and_one_of_other_files_is_none(inline):
    write_files("p", {"ant/.gitkeep": "", "boxes/1.xml": ""})
    Path("p/dog").mkdir()
    assert labelled(inline, "cat/1.png fox/1.png")[1] == ["ant", "cat", "dog", "fox"]


@pytest.mark.parametrize("names", ["0 1 2 10", "-1 0.5 2", "10 2 a", "c10 c2"])
def test_only_numbers_are_in_the_order_of_numbers(inline, names):
    paths = " ".join(f"{name}/1.png" for name in names.split())
    assert labelled(inline, paths)[1] == names.split()


@pytest.mark.parametrize(
    "paths, sha256",
    [
        ("2/1.png 10/1.png", "e20043b40d87503e"),
        ("pets/cat/1.png pets/dog/1.png", "d56d1292ea6929d3"),
    ],
)
def test_a_lock_hashes_what_it_always_has(inline, paths, sha256):
    write_files("p", dict.fromkeys(paths.split(), "x"))
    inline("check p --write-lock p.lock")
    assert json.loads(Path("p.lock").read_text())["files"][0]["sha256"].startswith(sha256)
