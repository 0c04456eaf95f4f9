"""A TFDS folder declares the depth and channels that its images have."""

import json

import pytest
from PIL import Image

from support.images import encoded, photo, write_files

RGB, GREY = encoded(photo()), encoded(photo().convert("L"))
CLEAR, DEEP = (encoded(Image.new(mode, (4, 4)), "PNG") for mode in ("RGBA", "I;16"))


def folder(name, *images):
    write_files(name, {f"{at}.png": content for at, content in enumerate(images)})


def declared(path):
    feature = json.loads((path / "features.json").read_text())["featuresDict"]["features"]["image"]
    return feature["image"]["dtype"], int(feature["image"]["shape"]["dimensions"][2])


@pytest.mark.parametrize(
    "images, wanted",
    [
        ([GREY, GREY, RGB], ("uint8", 3)),
        ([GREY], ("uint8", 1)),
        ([CLEAR], ("uint8", 4)),
        ([DEEP], ("uint16", 1)),
    ],
)
def test_the_feature_follows_the_images(inline, images, wanted):
    folder("p", *images)
    inline("concat p --tfds d --shards 2 -o d")
    inline("concat p -o a.tfrecord")
    inline("concat a.tfrecord --tfds d -o copied")
    inline("concat d --split train --tfds d -o again")
    assert {declared(inline / name) for name in ("d", "copied", "again")} == {wanted}


@pytest.mark.parametrize(
    "other, cause",
    [(DEEP, "16 bits where others have 8"), (encoded(photo(), "TIFF"), "TFDS cannot decode")],
    ids=["deep", "tiff"],
)
def test_what_no_feature_describes_is_refused(inline, other, cause):
    folder("p", RGB, other)
    error = inline("concat p --tfds d -o d", code=4).stderr
    assert cause in error and "1.png" in error and not (inline / "d/features.json").exists()
    inline("concat p --cast image=bytes --tfds d -o d")
    inline("resize p --size 4 --output-type jpeg --tfds d -o small")


def test_a_new_split_must_fit(inline):
    folder("grey", GREY), folder("colour", RGB), folder("deep", DEEP)
    inline("concat grey --tfds d -o narrow")
    inline("concat colour --tfds d -o wide")
    for source, into, code in (("colour", "narrow", 4), ("deep", "wide", 4), ("grey", "wide", 0)):
        inline(f"concat {source} --tfds d --as-split test -o {into}", code=code)
    assert declared(inline / "wide") == ("uint8", 3)
