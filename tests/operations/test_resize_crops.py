"""The part of an image that `resize` shows, and the masks and boxes that follow it."""

import io
import math
import random
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import dscli
from dscli import kernel
from dscli.formats.images.framing import DRAWS, Framing

from support.images import encoded, photo, turned
from support.wire import read_examples

HEIGHT, WIDTH = 48, 64
JPEG = encoded(photo(height=HEIGHT, width=WIDTH), quality=95)
CORNERS = np.array([[2, 3, 14, 12], [24, 16, 44, 34], [50, 36, 64, 48]])
CLASSES = np.zeros((HEIGHT, WIDTH), np.uint8)
for number, (left, top, right, bottom) in enumerate(CORNERS, 1):
    CLASSES[top:bottom, left:right] = number
MASK = encoded(Image.fromarray(CLASSES), "PNG")
PLACES = np.arange(HEIGHT * WIDTH, dtype=np.uint16).reshape(HEIGHT, WIDTH)
FORMS = {
    "xyxy": CORNERS,
    "xywh": np.hstack([CORNERS[:, :2], CORNERS[:, 2:] - CORNERS[:, :2]]),
    "yxyx": (CORNERS / [WIDTH, HEIGHT, WIDTH, HEIGHT])[:, [1, 0, 3, 2]],
}
RANDOM = {"crop": "random", "flip": True}


def table(times=1, **fields):
    pq.write_table(pa.Table.from_pylist([{"image": JPEG, **fields}] * times), "a.parquet")
    return dscli.read("a.parquet")


def opened(content):
    return Image.open(io.BytesIO(content))


def torchvisions_crop(rng, height, width, scale):
    """`RandomResizedCrop.get_params`, from its definition."""
    for _ in range(10):
        area = height * width * rng.uniform(*scale)
        ratio = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return rng.randint(0, width - w), rng.randint(0, height - h), w, h
    w, h = width, height
    if width / height < 3 / 4:
        h = round(w / (3 / 4))
    elif width / height > 4 / 3:
        w = round(h * (4 / 3))
    return (width - w) // 2, (height - h) // 2, w, h


@pytest.mark.parametrize(
    "height, width, area", [(60, 80, (0.08, 1)), (90, 12, (0.08, 1)), (7, 12, (0.5, 0.9))]
)
def test_crops_are_distributed_as_torchvisions(height, width, area):
    count, generator, rng = 4000, np.random.default_rng(0), random.Random(0)
    framing = Framing((8, 8), "random", area, True)
    placed = [
        framing.placement((width, height), each)
        for each in generator.random((count, DRAWS)).tolist()
    ]
    ours = np.array([each.box for each in placed])
    ours[:, 2:] -= ours[:, :2]
    theirs = np.array([torchvisions_crop(rng, height, width, area) for _ in range(count)])

    def measures(x, y, w, h):
        return np.sort([x, y, w, h, w * h, w / h, x + w, y + h, x * y])

    for a, b in zip(measures(*ours.T), measures(*theirs.T), strict=True):
        gaps = a.searchsorted(np.r_[a, b], "right") - b.searchsorted(np.r_[a, b], "right")
        assert np.abs(gaps).max() / count < 1.95 * math.sqrt(2 / count)  # Kolmogorov's, at 0.001
    flips = np.array([each.is_flipped for each in placed])
    assert abs(flips.mean() - 0.5) < 0.03 and abs(np.corrcoef(flips, ours[:, 0])[0, 1]) < 0.05


def test_the_kernel_scales_as_pillow_does():
    rng = np.random.default_rng(0)
    for _ in range(150):
        height, width, *size = map(int, rng.integers(1, rng.choice([5, 30, 120]), 4))
        pixels = rng.integers(50, 206, (height, width, 3), np.uint8)  # so that no pass clips
        (left, right), (top, bottom) = np.sort(rng.integers(0, 65, (2, 2))) + np.array([0, 1])
        box = np.float32([left * width, top * height, right * width, bottom * height]) / 65
        mirrors = rng.integers(0, 2, 2).astype(bool).tolist()
        ours = kernel.scale_pixels(pixels, width, box.tolist(), size, mirrors)
        theirs = np.asarray(Image.fromarray(pixels).resize(size, Image.BICUBIC, box.tolist()))
        theirs = theirs[:: -1 if mirrors[1] else 1, :: -1 if mirrors[0] else 1]
        assert np.abs(np.frombuffer(ours, np.uint8) - theirs.ravel().astype(int)).max() <= 2


@pytest.mark.parametrize("size", [(300, 300), (60, 90), (9, 200), (12, 12)])
def test_decoding_only_the_crop_changes_no_pixel(size):
    """A progressive JPEG has the same coefficients, and is decoded whole."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (403, 541, 3), np.uint8))
    exif, options = Image.Exif(), {**RANDOM, "area": (0.01, 0.4), "output_type": "array"}
    for subsampling, exif[0x0112] in enumerate([1, 6, 3]):
        saved = partial(encoded, noise, subsampling=subsampling, exif=exif)
        part, whole = (
            [each["image"] for each in table(6, image=jpeg).resize(size, **options)]
            for jpeg in (saved(), saved(progressive=True))
        )
        assert np.array_equal(part, whole)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_damage_outside_the_crop_is_refused(share):
    jpeg = encoded(photo(height=400, width=500))
    at = int(share * len(jpeg))
    records = table(8, image=jpeg[:at] + b"\xff\xd9" + jpeg[at:])
    with pytest.warns(dscli.DscliWarning, match="8 bad images"):
        assert not list(records.resize((8, 8), crop="random", area=(0.01, 0.02), skip_bad=True))


@pytest.mark.parametrize("side", [13, 40, 150])
def test_fine_stripes_become_grey(side):
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    crops = table(3, image=encoded(Image.fromarray(stripes), quality=95))
    for record in crops.resize((side, side), crop="random", area=(0.8, 1), output_type="array"):
        assert np.abs(record["image"][2:-2, 2:-2] - 127.5).max() < 12


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_shows_what_its_mask_does(kind, orientation):
    content = turned(photo(orientation, 131, 173), orientation, kind)
    upright = np.asarray(ImageOps.exif_transpose(opened(content))).astype(int)
    places = Image.fromarray(np.arange(131 * 173, dtype=np.uint16).reshape(131, 173))
    records = table(4, image=content, places=turned(places, orientation, "PNG"))
    stored = np.asarray(opened(content)).reshape(-1, 3).astype(int)
    assert upright.size == stored.size
    for size in (24, 30), (90, 70):
        for record in records.resize(size, **RANDOM, masks="places", output_type="array"):
            assert np.abs(stored[record["places"]] - record["image"]).mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_without_a_crop_the_image_is_padded(kind):
    image = photo(height=HEIGHT, width=WIDTH)
    records = table(image=encoded(image, kind), mask=MASK, box=[0, 0, 64, 48], height=48, width=64)
    labels = {"masks": "mask", "boxes": "box:xyxy"}
    (record,) = records.resize((40, 32), crop="none", output_type="array", **labels)
    assert np.abs(record["image"] - np.asarray(ImageOps.pad(image, (32, 40)), int)).mean() < 2
    assert not record["image"][:8].any() and not record["image"][32:].any()
    np.testing.assert_array_equal(record["mask"], np.pad(CLASSES[1::2, 1::2], [(8, 8), (0, 0)]))
    assert (record["box"].tolist(), record["height"], record["width"]) == ([0, 8, 32, 32], 40, 32)


def with_palette():
    image = Image.fromarray(CLASSES)
    image.putpalette([n * 37 % 256 for n in range(768)])
    return image


@pytest.mark.parametrize(
    "image, kind",
    [
        (Image.fromarray(CLASSES), "PNG"),
        (Image.fromarray(CLASSES > 0), "PNG"),
        (with_palette(), "PNG"),
        (with_palette(), "GIF"),
        (with_palette().convert("RGBA"), "PNG"),
        (Image.fromarray(PLACES), "PNG"),
        (Image.fromarray(PLACES), "TIFF"),
        (Image.fromarray(PLACES.astype(np.int32) * -99_999), "TIFF"),
        (Image.fromarray(PLACES / np.float32(7)), "TIFF"),
        (Image.fromarray(CLASSES * 80), "JPEG"),
    ],
)
def test_a_mask_keeps_its_values_and_depth(image, kind):
    old = opened(content := encoded(image, kind))
    records = table(2, mask=content, places=PLACES.tolist())
    files, arrays = (
        records.resize((20, 30), **RANDOM, masks="mask,places", output_type=each)
        for each in (None, "array")
    )
    for file, array in zip(files, arrays, strict=True):
        wanted = np.asarray(old)[divmod(file["places"], WIDTH)]
        new = opened(file["mask"])
        assert (new.mode, new.getpalette()) == (old.mode, old.getpalette())
        np.testing.assert_array_equal(new, wanted)
        np.testing.assert_array_equal(array["mask"], wanted)
        assert array["mask"].itemsize == wanted.itemsize


def test_masks_may_be_lists_stacks_or_null(inline):
    fields = {
        "files": [MASK, None],
        "stack": [CLASSES.tolist()] * 2,
        "flat": CLASSES.ravel().tolist(),
    }
    table(**fields, hub={"bytes": MASK, "path": "a.png"}, none=None, objects=[{"mask": MASK}])
    flags = "--masks files,stack,flat,hub,none,objects/mask --output-type array"
    inline(f"resize a.parquet --size 24 {flags} -o b.parquet")
    (record,), small = pq.read_table("b.parquet").to_pylist(), CLASSES[1::2, 1::2]
    assert record["files"] == [small.tolist(), None] and record["none"] is None
    assert record["stack"] == [record["hub"], record["objects"][0]["mask"]] == [small.tolist()] * 2
    assert record["flat"] == small.ravel().tolist()


def assert_boxes_fit(corners, labels, mask):
    """Each class's pixels fill its box, and one that has none has at most a sliver."""
    assert set(np.unique(mask)) - {0} <= set(labels)
    for box, label in zip(corners, labels, strict=True):
        rows, columns = np.nonzero(mask == label)
        if len(rows):
            found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(box, found, atol=3)
        else:
            assert 0 < min(box[2] - box[0], box[3] - box[1]) < 1


def as_corners(boxes, form, height=40, width=50):
    boxes = np.array(boxes, float).reshape(-1, 4)
    if form == "xywh":
        boxes[:, 2:] += boxes[:, :2]
    return boxes[:, [1, 0, 3, 2]] * [width, height, width, height] if form == "yxyx" else boxes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layout", ["lists", "flat", "objects"])
def test_boxes_follow_the_image_and_leave_with_their_labels(inline, form, layout):
    boxes, areas = FORMS[form].tolist(), FORMS["xywh"][:, 2:].prod(axis=1).astype(float).tolist()
    objects = {"bbox": np.ravel(boxes).tolist() if layout == "flat" else boxes}
    objects |= {"label": [1, 2, 3], "name": list("123"), "area": areas}
    flags = "--box-fields objects/label,objects/name,objects/area"
    if layout == "objects":
        rows = zip(*objects.values(), strict=True)
        objects, flags = [dict(zip(objects, row, strict=True)) for row in rows], ""
    table(25, mask=MASK, objects=objects, tags=[7, 8, 9])
    flags += f" --boxes objects/bbox:{form} --masks mask --crop random --flip"
    inline(f"resize a.parquet --size 40x50 {flags} -o b.parquet")
    counts = set()
    for record in pq.read_table("b.parquet").to_pylist():
        new = record["objects"]
        if layout == "objects":
            new = {name: [each[name] for each in new] for name in objects[0]}
        corners = as_corners(new["bbox"], form)
        assert_boxes_fit(corners, new["label"], np.asarray(opened(record["mask"]["bytes"])))
        np.testing.assert_allclose(
            new["area"], (corners[:, 2:] - corners[:, :2]).prod(axis=1), 1e-3
        )
        assert new["name"] == list(map(str, new["label"])) and record["tags"] == [7, 8, 9]
        counts.add(len(corners))
    assert len(counts) > 1


@pytest.mark.parametrize("is_typed", [False, True])
def test_tensorflows_objects_need_no_option(inline, is_typed):
    edges = dict(zip(("ymin", "xmin", "ymax", "xmax"), FORMS["yxyx"].T.tolist(), strict=True))
    masks = [encoded(Image.fromarray(CLASSES * (n == CLASSES)), "PNG") for n in (1, 2, 3)]
    example = {f"image/object/bbox/{edge}": numbers for edge, numbers in edges.items()}
    example |= {
        "image/object/class/label": [1, 2, 3],
        "image/object/class/text": [b"1", b"2", b"3"],
    }
    example |= {"image/object/mask": masks, "image/encoded": [JPEG], "image/height": [HEIGHT]}
    inline.tfrecord("a.tfrecord", [example] * 30)
    if is_typed:
        inline("select a.tfrecord --set n=1 -o typed.tfrecord")
    flags = "--field image/encoded --size 40x50 --crop random --area 0.02,0.3 --flip"
    inline(f"resize {'typed' if is_typed else 'a'}.tfrecord {flags} -o b.tfrecord")
    counts = set()
    for new in read_examples("b.tfrecord"):
        boxes = np.array([new[f"image/object/bbox/{edge}"] for edge in edges]).T
        labels, masks = new["image/object/class/label"], new["image/object/mask"]
        mask = sum((np.asarray(opened(each)) for each in masks), np.zeros((40, 50), int))
        assert_boxes_fit(as_corners(boxes, "yxyx"), labels, mask)
        assert new["image/object/class/text"] == [b"%d" % each for each in labels]
        assert len(masks) == len(labels) and new["image/height"] == [40]
        counts.add(len(labels))
    assert counts >= {0, 1, 2}


def test_a_loader_expects_a_box_to_leave(inline):
    records = table(8, bbox=[[0, 10, 2, 20]], label=[4])
    labels = {"boxes": {"bbox": "xyxy"}, "box_fields": "label", "output_type": "array"}
    crops = records.resize((8, 8), crop="random", area=(0.97, 1), **labels)
    plain, padded = dscli.Loader(crops, 8), dscli.Loader(crops, 8, pad=True)
    assert isinstance(plain.batch_at(0)["bbox"], list)
    step = next(step for step in range(99) if not all(map(len, plain.batch_at(step)["bbox"])))
    batch = padded.batch_at(step)
    assert batch["bbox"].shape == (8, 1, 4) and batch["label_length"].min() == 0


def test_labels_of_a_turned_image_need_a_size_that_tells_when_they_were_drawn(inline):
    image = turned(photo(height=HEIGHT, width=WIDTH), 6)
    upright, corners = np.rot90(CLASSES, -1), [[36, 2, 45, 14]]
    for fields in (
        {"mask": MASK, "bbox": CORNERS[:1].tolist()},
        {"mask": upright.tolist(), "bbox": corners},
        {"mask": None, "bbox": CORNERS[:1].tolist(), "width": WIDTH, "height": HEIGHT},
        {"mask": None, "bbox": corners, "width": HEIGHT, "height": WIDTH},
    ):
        records = table(image=image, **fields)
        (new,) = records.resize(HEIGHT, masks="mask", boxes="bbox:xyxy", output_type="array")
        assert new["bbox"].tolist() == corners
        assert fields["mask"] is None or (new["mask"] == upright).all()
    table(image=turned(photo(height=HEIGHT, width=WIDTH), 3), mask=MASK)
    assert (
        "before the turn or after"
        in inline("resize a.parquet --size 8 --masks mask", code=4).stderr
    )


@pytest.mark.parametrize(
    "flags, bad, cause",
    [
        ("--boxes x:xyxy", [9, 2, 1, 9], "[9, 2, 1, 9] has a negative width"),
        ("--boxes x:xywh", [1, 2, math.nan, 9], "is not finite"),
        ("--boxes x:xywh", [1, 2, 3], "a box is four numbers"),
        ("--boxes x:xywh", [1, 2, None, 4], "a box is four numbers"),
        ("--boxes x:xywh", [70, 2, 3, 4], "lies outside the image, which has 48x64"),
        ("--boxes x:xywh", [0.1, 0.2, 0.3, 0.4], "xywh is in pixels"),
        ("--boxes x:yxyx", [1, 2, 9, 9], "is not from 0 to 1"),
        ("--boxes box:xyxy --box-fields x", [1, 2], "has 2 items, but the boxes are 1"),
        ("--masks x", encoded(photo(), "PNG"), "has 24x32 pixels, but its image has 48x64"),
        ("--masks x", MASK[:-30], "the mask is cut or damaged"),
    ],
)
def test_a_bad_label_is_named_or_left_out(inline, flags, bad, cause):
    rows = [{"image": JPEG, "x": each} for each in (None, bad, None)]
    rows = [row | {"box": [1, 2, 9, 9]} for row in rows] if "box:" in flags else rows
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    line = f"resize a.parquet --size 8x8 --crop random {flags}"
    error = inline(f"{line} -o b.parquet", code=3).stderr
    assert cause in error and "record 1" in error and "field 'x'" in error
    assert not (inline / "b.parquet").exists()
    assert len(inline(f"{line} --skip-bad").records) == 2


@pytest.mark.parametrize(
    "fields, flags, cure",
    [
        ({"mask": MASK}, "--size 48 --flip", "--masks mask"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "--size 48 --flip", "--boxes bbox:FORM"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "--size 8x8 --crop none", "once it is padded"),
        ({"b": [[0, 0, 2, 2]], "labels": [1]}, "--size 8x8 --boxes b:xyxy", "--box-fields labels"),
        ({"o": {"b": [[0, 0, 2, 2]], "k": [1]}}, "--size 8x8 --boxes o/b:xyxy", "--box-fields o/k"),
        (
            {"o": [{"b": [9, 9, 30, 30], "keypoints": [9, 9]}]},
            "--size 8 --boxes o/b:xyxy",
            "--drop",
        ),
    ],
)
def test_what_is_not_named_is_refused_whatever_is_drawn(inline, fields, flags, cure):
    table(**fields)
    assert cure in inline(f"resize a.parquet {flags} --skip-bad", code=4).stderr


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_damage_outside_the_crop_is_refused_too(inline, end):
    table(8, image=JPEG[:-30] + end)
    result = inline("resize a.parquet --size 4x4 --crop random --area 0.01,0.02 --skip-bad")
    assert not result.records and "8 bad images" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        *("--crop middle", "--area 0.5,1", "--seed 1", "--box-fields b", "--masks image"),
        *(f"--crop random --area {area}" for area in ("0,1", "0.5", "0.9,0.5", "0.5,2", "nan,1")),
        *("--boxes b", "--boxes b:cxcywh", "--boxes b:xyxy --boxes b:xywh", "--masks missing"),
        "--boxes b:xyxy,c:xyxy --box-fields d",
    ],
)
def test_wrong_options_are_refused(inline, flags):
    table(b=[], c=[], d=[])
    inline(f"resize a.parquet --size 8x8 {flags}", code=2)


@pytest.mark.parametrize("crop", ["random", "none"])
def test_a_crop_needs_both_sides(inline, crop):
    table()
    assert "--size 8x8" in inline(f"resize a.parquet --size 8 --crop {crop}", code=2).stderr
