"""Cropping a JPEG's codes, judged by libjpeg on the whole file."""

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from dscli.kernel import crop_jpeg

from support.images import encoded, photo


def random_jpeg(rng):
    """Noise gives long codes and full blocks, and a smooth image short ones."""
    height, width = map(int, rng.integers(1, 90, 2))
    noise = rng.normal(0, rng.choice([0, 10, 200]), (height, width, 3))
    pixels = (np.asarray(photo(height, height, width)) + noise).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels).convert(rng.choice(["RGB", "RGB", "L"]))
    options = {
        "quality": int(rng.choice([5, 75, 100])),
        "subsampling": int(rng.integers(3)),
        "optimize": bool(rng.integers(2)),
        "restart_marker_blocks": int(rng.choice([0, 0, 1, 7])),
    }
    (left, right), (top, bottom) = (
        np.sort(rng.integers(0, side, 2)).tolist() for side in image.size
    )
    return encoded(image, **options), (left, top, right + 1, bottom + 1), options["optimize"]


def decoded(jpeg):
    """Without the blending of colours, which would reach across the crop's edge."""
    try:
        return simplejpeg.decode_jpeg(jpeg, fastupsample=True)
    except (ValueError, KeyError):
        return None


def test_a_crop_decodes_to_the_pixels_of_the_whole():
    rng = np.random.default_rng(0)
    for _ in range(300):
        jpeg, box, has_own_codes = random_jpeg(rng)
        if not (cropped := crop_jpeg(jpeg, box)):
            assert has_own_codes
            continue
        left, top, right, bottom = cropped[1]
        spare = np.subtract(cropped[1], box) * [-1, -1, 1, 1]
        assert 0 <= spare.min() <= spare.max() < 16
        assert np.array_equal(decoded(cropped[0]), decoded(jpeg)[top:bottom, left:right])


def test_no_crop_hides_damage_that_the_decoder_finds():
    rng, outcomes = np.random.default_rng(1), set()
    for _ in range(100):
        jpeg, box, _ = random_jpeg(rng)
        for at in rng.integers(jpeg.index(b"\xff\xc4"), len(jpeg), 12):
            change = rng.bytes(rng.integers(3)) + jpeg[at + rng.choice([0, 1, 2, 10**6]) :]
            cropped, whole = crop_jpeg(jpeg[:at] + change, box), decoded(jpeg[:at] + change)
            part = decoded(cropped[0]) if cropped else None
            outcomes.add((whole is None, part is None))
            if part is not None:
                left, top, right, bottom = cropped[1]
                assert whole is not None and np.array_equal(part, whole[top:bottom, left:right])
    assert outcomes >= {(True, True), (False, False)}


@pytest.mark.parametrize(
    "jpeg, box",
    [
        (encoded(photo(), progressive=True), (0, 0, 8, 8)),
        (encoded(photo().convert("CMYK")), (0, 0, 8, 8)),
        (encoded(photo()), (32, 0, 40, 8)),
        (encoded(photo()), (0, 8, 8, 8)),
        (b"", (0, 0, 8, 8)),
    ],
    ids=["progressive", "CMYK", "outside", "no area", "empty"],
)
def test_what_cannot_be_cropped_is_left_whole(jpeg, box):
    assert crop_jpeg(jpeg, box) is None
