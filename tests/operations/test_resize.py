"""`resize` and `check --images`, against Pillow's own way of doing each step."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import dscli
from dscli.formats.images.resizing import Resizer

from support.images import encoded, photo, turned, write_files, write_photos

JPEG, PNG = encoded(photo(height=96, width=128)), encoded(photo(), "PNG")


def pixels(content, size):
    write_files("one", {"a.jpg": content})
    (record,) = dscli.read("one").resize(size, output_type="array")
    return record["image"]


def distance(ours, theirs):
    assert ours.shape == np.asarray(theirs).shape
    return np.abs(ours.astype(int) - np.asarray(theirs)).mean()


def claiming(height, width):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_turns_scales_and_crops_as_pillow_does(kind, orientation):
    content = turned(photo(orientation, 160, 240), orientation, kind)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert distance(pixels(content, 40), ImageOps.cover(upright, (40, 40))) < 2
    assert distance(pixels(content, (20, 50)), ImageOps.fit(upright, (50, 20))) < 2


@pytest.mark.parametrize(
    "image, kind, options, colour",
    [
        (Image.new("L", (4, 4), 100), "JPEG", {}, (100, 100, 100)),
        (Image.new("1", (4, 4), 1), "PNG", {}, (255, 255, 255)),
        (Image.new("I;16", (4, 4), 0x8000), "PNG", {}, (128, 128, 128)),
        (Image.new("I", (4, 4), 0x8000), "PPM", {}, (128, 128, 128)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "PNG", {}, (255, 127, 127)),
        (Image.new("LA", (4, 4), (0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("P", (4, 4), (9, 9, 9)), "GIF", {"transparency": 0}, (255, 255, 255)),
        (Image.new("RGB", (4, 4), (1, 2, 3)), "PNG", {"transparency": (1, 2, 3)}, (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", {}, (255, 0, 0)),
        (Image.new("RGB", (4, 4), (1, 2, 3)), "BMP", {}, (1, 2, 3)),
    ],
)
def test_every_mode_becomes_rgb_on_white(image, kind, options, colour):
    assert distance(pixels(encoded(image, kind, **options), 2), np.full((2, 2, 3), colour)) < 1.5


def test_each_output_type_keeps_the_other_fields_and_their_order(inline):
    write_photos("p", "a/1.jpg b/1.png")
    cases = {"": "JPEG PNG", "--output-type png": "PNG PNG", "--output-type jpeg": "JPEG JPEG"}
    for flags, kinds in {**cases, "--quality 90": "JPEG JPEG"}.items():
        inline(f"resize p --size 12 {flags} -o a.parquet --force")
        for label, record in enumerate(dscli.read("a.parquet")):
            image = Image.open(io.BytesIO(record["image"]))
            assert (image.format, image.mode, image.size) == (kinds.split()[label], "RGB", (16, 12))
            assert list(record) == ["image", "label", "path"] and record["label"] == label
    for size, shape in (("6x8", (2, 6, 8, 3)), ("12", (2, 12, 16, 3))):
        inline(f"resize p --size {size} --output-type array then select --drop path -o {size}.npz")
        assert (np.load(f"{size}.npz")["image"].shape, np.load(f"{size}.npz")["image"].dtype) == (
            shape,
            np.uint8,
        )
    low, high = (inline(f"resize p --size 24 --quality {each}").stdout for each in (10, 100))
    assert len(low) < len(high)


def test_it_takes_examples_hugging_face_images_and_arrays(inline):
    wanted = pixels(PNG, 6).tolist()
    inline.tfrecord("a.tfrecord", [{"image/encoded": [PNG], "n": [1]}])
    images = pa.array([{"bytes": PNG, "path": "a.png"}, None])
    pq.write_table(pa.table({"image": images}), "a.parquet")
    inline.npy("a.npy", np.asarray(photo())[None])
    flags = "--size 6 --output-type array"
    found = inline(f"resize a.tfrecord --field image/encoded {flags}").records
    assert found == [{"image/encoded": wanted, "n": [1]}]
    assert inline(f"resize a.parquet {flags}").records == [{"image": wanted}, {"image": None}]
    assert inline(f"resize a.npy --field value {flags}").records == [wanted]
    inline("resize a.tfrecord --field image/encoded --size 6 -o b.tfrecord")
    assert inline("check b.tfrecord --images").text.startswith("ok: 1 record")
    assert "neither an image" in inline("resize a.tfrecord --field n --size 6", code=4).stderr
    assert "no record has the field 'image'" in inline("resize a.npy --size 6", code=2).stderr


BAD = {
    "cut": (JPEG[:-300], "cut or damaged"),
    "cut, with an end": (JPEG[:-300] + b"\xff\xd9", "cut or damaged"),
    "cut png": (PNG[:-40], "cut or damaged"),
    "flipped png": (PNG[:-14] + bytes([PNG[-14] ^ 1]) + PNG[-13:], "cut or damaged"),
    "empty": (b"", "is empty"),
    "page": (b"<html>", "no known kind"),
    "postscript": (encoded(photo(), "EPS"), "no known kind"),
    "large": (claiming(16_000, 16_000), "250,000,000"),
    "huge": (claiming(60_000, 60_000), "250,000,000"),
}


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", BAD)
def test_a_bad_image_is_named_or_left_out(inline, name):
    content, cause = BAD[name]
    write_files("p", {"1.jpg": JPEG, "2.jpg": content, "3.png": PNG})
    inline("concat p -o a.tfrecord")
    for line in (
        "resize p --size 8 -o b.tfrecord",
        "check p --images",
        "check a.tfrecord --images",
    ):
        message = inline(line, code=3).stderr
        assert "2.jpg" in message and cause in message and "3.png" not in message
    assert not Path("b.tfrecord").exists()
    assert len(inline("resize p --size 8 then head -n 1").records) == 1
    result = inline("resize p --size 8 --skip-bad")
    assert [record["path"] for record in result.records] == ["1.jpg", "3.png"]
    assert "left out 1 bad image: p/2.jpg" in result.stderr


def test_pillow_adds_nothing_to_the_error(cli):
    write_files("p", {"1.png": BAD["large"][0]})
    assert len(cli("resize p --size 8", code=3).stderr.splitlines()) == 1


def test_a_result_past_the_limit_is_refused(inline):
    write_files("p", {"1.png": encoded(Image.new("L", (9000, 1)), "PNG")})
    assert "would have 256x2304000 pixels" in inline("resize p --size 256", code=3).stderr
    inline("resize p --size 256x256")


@pytest.mark.parametrize(
    "flags",
    [
        *("--size 0", "--size 8x", "--size 70000", "--size 20000x20000", "--size 8 --quality 0"),
        *("--size 8 --output-type gif", "--size 8 --output-type png --quality 5", ""),
    ],
)
def test_wrong_options_are_refused(inline, flags):
    write_photos("p", "1.jpg")
    inline(f"resize p {flags}", code=2)


def test_each_image_is_resized_once_however_often_the_stream_is_read(inline, monkeypatch):
    write_photos("p", [f"{n % 2}/{n}.jpg" for n in range(10)])
    calls, resize = [], Resizer.__call__
    monkeypatch.setattr(Resizer, "__call__", lambda *given: calls.append(1) or resize(*given))
    inline(
        "resize p --size 8 --output-type array "
        "then split --into a=1,b=1 --stratify label --shards 2 --tfds d -o d"
    )
    assert len(calls) == 10


def test_a_missing_extra_is_named(inline, monkeypatch):
    write_photos("p", "1.jpg")
    monkeypatch.setattr("dscli.runtime.extras.find_spec", lambda name: None)
    for line in ("resize p --size 8", "check p --images"):
        assert '".[images]"' in inline(line, code=2).stderr
    inline("extract p -o a.jpg")


def test_check_lists_every_bad_image_and_notes_odd_ones(inline):
    odd = {
        "cmyk.jpg": encoded(photo().convert("CMYK")),
        "png.jpg": PNG,
        "up.jpg": turned(photo(), 6),
    }
    write_files("p", odd)
    result = inline("check p --images --strict")
    for note in ("in CMYK", "EXIF rotation", "suffix of another kind: p/png.jpg"):
        assert result.stderr.count(note) == 1
    write_files("p", {"a.jpg": JPEG[:-9], "z.jpg": b""})
    inline("check p")
    assert json.loads(inline("check p --images --json", code=3).text)["fault_count"] == 2
    assert dscli.check("p", images=True).fault_count == 2
    assert dscli.read("p").take(2).check(images=True).fault_count == 1
    inline.jsonl("a.jsonl", [{"image": "a.jpg"}])
    assert "finds no image" in inline("check a.jsonl --images", code=2).stderr


def test_check_finds_images_in_lists_and_structs(inline):
    rows = [{"a": {"bytes": PNG, "path": "x.png"}, "frames": [PNG, PNG[:60]], "other": b"\xff"}]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    report = json.loads(inline("check a.parquet --images --json", code=3).text)
    assert [fault["field"] for fault in report["faults"]] == ["frames"]
