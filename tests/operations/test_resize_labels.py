"""After `resize`, a record's masks, boxes and other fields are still true of its image."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dscli
from dscli.layouts.tfds.feature_json import make_feature

from support.images import encoded, photo, turned, write_files

WIDE = encoded(photo(height=40, width=80))
CLASSES = np.zeros((40, 80), np.uint8)
CLASSES[:, 31:], CLASSES[21:] = 7, 20
MASK = encoded(Image.fromarray(CLASSES), "PNG")


def table(**fields):
    pq.write_table(pa.Table.from_pylist([{"image": WIDE, **fields}]), "a.parquet")
    return dscli.read("a.parquet")


def opened(content):
    return Image.open(io.BytesIO(content))


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette([n * 37 % 256 for n in range(768)])
    return image


@pytest.mark.parametrize(
    "field, name, image",
    [
        ("mask", "a.png", Image.fromarray(CLASSES)),
        ("image", "a.png", Image.fromarray(CLASSES)),
        ("image", "a.png", Image.fromarray(CLASSES * 10)),
        ("image", "a.png", with_palette(CLASSES)),
        ("image", "a.png", Image.fromarray(CLASSES.astype(np.uint16) * 1000)),
        ("image", "masks/a.png", Image.fromarray((CLASSES > 0) * np.uint8(255))),
        ("image", "a_mask.png", with_palette(CLASSES).convert("RGB")),
        ("annotation", "a.png", photo(height=40, width=80)),
    ],
)
def test_a_mask_gets_the_nearest_values(inline, field, name, image):
    pq.write_table(pa.table({field: [encoded(image, "PNG")], "path": [name]}), "a.parquet")
    small = opened(dscli.read("a.parquet").resize(15, field=field)[0][field])
    assert (small.mode, small.getpalette()) == (image.mode, image.getpalette())
    np.testing.assert_array_equal(small, image.resize((30, 15), Image.Resampling.NEAREST))


@pytest.mark.parametrize(
    "image",
    [
        photo(height=40, width=80).convert("L"),
        Image.fromarray((CLASSES > 0) * np.uint8(255)),
        Image.fromarray(CLASSES * 12).resize((28, 14)).resize((80, 40)),
        with_palette(CLASSES).convert("RGB"),
    ],
)
def test_a_picture_is_blended(inline, image):
    small = opened(table(image=encoded(image, "PNG")).resize(15)[0]["image"])
    np.testing.assert_array_equal(small, image.resize((30, 15), Image.Resampling.BICUBIC))


def test_a_mask_keeps_its_ids_in_an_array_and_is_never_a_jpeg(inline):
    masks = table(mask=encoded(with_palette(CLASSES), "PNG"))
    ids = masks.resize(15, field="mask", output_type="array")[0]["mask"]
    assert np.unique(ids).tolist() == [0, 7, 20]
    line = "resize a.parquet --field mask --size 15 --output-type jpeg"
    assert "invent classes" in inline(line, code=2).stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"mask": MASK},
        {"label": {"bytes": MASK, "path": None}},
        {"y": MASK},
        {"seg": CLASSES.tolist()},
        {"mask_path": "masks/1.png"},
        {"objects": {"bbox": [[1.0, 2.0, 9.0, 9.0]], "area": [81], "category": [3]}},
        {"annotations": [{"id": 3, "segmentation": [[1, 2, 9, 2, 9, 9]]}]},
        {"xmin": 1, "ymin": 2, "xmax": 9, "ymax": 9},
        {"x": 3, "y": 4, "width": 9, "height": 9},
        {"keyPoints": [[3, 4, 2]]},
        {"left_eye_x": 30.5, "left_eye_y": 9.5},
        {"bbox": "[1, 2, 9, 9]"},
        {"image/object/keypoint/x": [0.3]},
    ],
)
def test_what_would_no_longer_fit_is_refused_with_a_cure(inline, fields):
    table(**fields)
    error = inline("resize a.parquet --size 20x20 --skip-bad -o b.parquet", code=4).stderr
    assert not (inline / "b.parquet").exists()
    dropped = error.partition("--drop ")[2].split()[0].rstrip(",")
    inline(f"select a.parquet --drop {dropped} then resize --size 20x20")
    inline("resize a.parquet --size 40")


def test_other_fields_pass(inline):
    fields = {
        "attention_mask": [1, 1, 0],
        "box_office": 9e6,
        "landmark_id": 7,
        "x": 3,
        "bbox": [],
        "mask": None,
        "label": 3,
        "other": WIDE,
        "height": 180,
        "width": 45,
        "caption": "a box of 12 by 14",
        "original_width": 80,
        "size": "XL",
    }
    record = table(**fields).resize((20, 20))[0]
    assert {name: np.asarray(record[name]).tolist() for name in fields} == fields


def test_shares_of_the_sides_stay_true_until_a_crop_or_a_turn(inline):
    box = [0.25, 0.0, 0.5, 1.0]
    assert table(bbox=box).resize(20)[0]["bbox"].tolist() == box
    table(bbox=box, image=turned(photo(), 3))
    assert "turned by its EXIF" in inline("resize a.parquet --size 24", code=4).stderr


def test_an_image_that_looks_like_a_mask_still_has_its_mask(inline):
    table(image=MASK, mask=MASK)
    assert "field 'mask'" in inline("resize a.parquet --size 8", code=4).stderr


def test_a_tfds_box_is_known_by_its_feature(inline):
    table(where=[0.1, 0.1, 0.5, 0.5])
    inline("concat a.parquet --float32 --tfds d -o d")
    features = json.loads((inline / "d/features.json").read_text())
    features["featuresDict"]["features"]["where"] = make_feature(
        "BBoxFeature", shape={"dimensions": ["4"]}, dtype="float32"
    )
    (inline / "d/features.json").write_text(json.dumps(features))
    assert "field 'where'" in inline("resize d --split train --size 8x8", code=4).stderr


def test_a_mask_and_then_its_image(inline):
    both = table(mask=MASK, width=80, height=40).resize((10, 12), field="mask").resize((10, 12))[0]
    assert opened(both["mask"]).size == opened(both["image"]).size == (12, 10)
    assert (both["width"], both["height"]) == (12, 10)


def test_the_fields_that_describe_an_image_follow_it(inline):
    fields = {"meta": {"width": 80.0, "height": 40.0}, "image/height": "40", "shape": [40, 80, 3]}
    table(**fields)
    (record,) = inline("resize a.parquet --size 10x12").records
    assert [record[name] for name in fields] == [{"width": 12.0, "height": 10.0}, "10", [10, 12, 3]]
    upright = table(image=turned(photo(), 6), width=32, height=24).resize(24)[0]
    assert (upright["width"], upright["height"]) == (24, 32)


def test_they_follow_in_a_foreign_example(inline):
    parts = {"width": 80, "height": 40, "channels": 1, "format": "png", "filename": "a.png"}
    example = {f"image/{name}": [value] for name, value in {**parts, "encoded": MASK}.items()}
    inline.tfrecord("a.tfrecord", [example])
    line = "resize a.tfrecord --field image/encoded --size 10 --output-type jpeg"
    wanted = {"width": 20, "height": 10, "channels": 3, "format": "jpeg", "filename": "a.png.jpg"}
    found = inline(
        f"""{line} then filter --where 'field("image/width") == 20' """
        "then select --drop image/encoded"
    )
    assert found.records == [{f"image/{name}": [value] for name, value in wanted.items()}]


def test_no_suffix_lies(inline):
    write_files("p", {"a.bmp": encoded(photo(), "BMP"), "a.jpg": WIDE, "a.png": MASK})
    inline("resize p --size 8 then extract -o out/{path}")
    kinds = {
        name: opened((inline / "out" / name).read_bytes()).format for name in inline.names("out")
    }
    assert kinds == {"a.bmp.png": "PNG", "a.jpg": "JPEG", "a.png": "PNG"}
    table(bmp=encoded(photo(), "BMP"))
    assert "--rename bmp=image" in inline("resize a.parquet --field bmp --size 8", code=4).stderr
