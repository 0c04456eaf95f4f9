"""`resize` keeps an image's depth and channels, whatever Pillow's globals say."""

import io
import struct
import threading
import warnings
import zlib

import numpy as np
import pytest
from PIL import GifImagePlugin, Image, ImageFile, PngImagePlugin

import dscli
from dscli.formats.images.pillow_globals import own_settings

from support.images import encoded, photo, write_files

DRAW = np.random.default_rng(0)


def resized(content, size, **options):
    write_files("one", {"a.jpg": content})
    return dscli.read("one").resize(size, **options)[0]["image"]


def png_of(samples):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    parts = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def samples_of(png):
    """Of 16 bits, in one chunk whose rows all have the filter Up."""
    width, height, bits = struct.unpack_from(">IIB", png, 16)
    rows = np.frombuffer(zlib.decompress(png[41:-16]), np.uint8).reshape(height, -1)
    assert bits == 16 and set(rows[:, 0]) == {2}
    Image.open(io.BytesIO(png)).load()
    return rows[:, 1:].cumsum(axis=0, dtype=np.uint8).view(">u2").reshape(height, width, -1)


def tiff_of(data, bits, photometric=1, sample_format=1, channels=1, compression=1):
    """Of two pixels, side by side."""
    tags = {256: 2, 257: 1, 258: bits, 259: compression, 262: photometric, 273: 8, 277: channels}
    tags |= {278: 1, 279: len(data), 339: sample_format}
    data += bytes(len(data) % 2)
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + b"\n\0" + entries + bytes(4)


@pytest.mark.parametrize(
    "mode, kind, options",
    [
        *((mode, "PNG", {}) for mode in ("L", "LA", "RGB", "RGBA")),
        *(("RGB", kind, {}) for kind in ("BMP", "TIFF", "PPM", "JPEG2000")),
        ("RGB", "WEBP", {"lossless": True}),
    ],
)
def test_a_lossless_image_of_that_size_keeps_every_pixel(inline, mode, kind, options):
    image = Image.frombytes(mode, (12, 8), DRAW.bytes(96 * len(mode)))
    for size in (8, (8, 12)):
        same = Image.open(io.BytesIO(resized(encoded(image, kind, **options), size)))
        assert (same.format, same.mode, same.tobytes()) == ("PNG", mode, image.tobytes())


def test_a_lossy_image_becomes_a_jpeg_unless_it_has_alpha(inline):
    assert resized(encoded(photo(), "WEBP"), 8).startswith(b"\xff\xd8")
    clear = encoded(Image.new("RGBA", (9, 9), (1, 2, 3, 4)), "WEBP")
    assert Image.open(io.BytesIO(resized(clear, 8))).mode == "RGBA"


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bits_stay_16_bits(inline, channels):
    samples = DRAW.integers(2**16, size=(8, 12, channels), dtype=np.uint16)
    np.testing.assert_array_equal(samples_of(resized(png_of(samples), 8)), samples)
    flat = np.broadcast_to(samples[:1, :1], samples.shape)
    np.testing.assert_array_equal(samples_of(resized(png_of(flat), (3, 3))), flat[:3, :3])


COLOURS = struct.pack("<6H", 1, 2, 3, 65535, 258, 772)


@pytest.mark.parametrize(
    "content, wanted",
    [
        (tiff_of(b"\x00\x0f\xff", 12), [[0], [65535]]),
        (tiff_of(struct.pack("<2H", 0, 65534), 16, photometric=0), [[65535], [1]]),
        (tiff_of(COLOURS, 16, 2, channels=3), [[1, 2, 3], [65535, 258, 772]]),
        (tiff_of(zlib.compress(COLOURS), 16, 2, 1, 3, 8), [[1, 2, 3], [65535, 258, 772]]),
    ],
)
def test_a_tiff_goes_by_its_tags(inline, content, wanted):
    assert samples_of(resized(content, 1)).tolist() == [wanted]
    pixels = resized(content, 1, output_type="array")
    assert pixels[0, :, 0].tolist() == [each[0] >> 8 for each in wanted]


PAGES = {"save_all": True, "append_images": [photo(1)]}


@pytest.mark.parametrize(
    "content, flags, code, cause, cure",
    [
        (tiff_of(struct.pack("<2h", -5, 5), 16, sample_format=2), "", 3, "signed samples", None),
        (encoded(Image.new("F", (2, 2)), "TIFF"), "", 3, "32 bits", None),
        (png_of(np.full((2, 2, 1), 4095)), "--output-type array", 4, "12 of its 16 bits", "png"),
        (b"P6 2 1 65535 " + COLOURS, "--skip-bad", 4, "colours of 16 bits", "jpeg"),
        (encoded(photo(), "TIFF", **PAGES), "--skip-bad", 4, "several frames", "png"),
        (encoded(photo(), "GIF", **PAGES), "", 4, "several frames", "png"),
    ],
    ids=range(6),
)
def test_what_would_be_lost_is_refused(inline, content, flags, code, cause, cure):
    write_files("p", {"a.tif": content})
    assert cause in inline(f"resize p --size 1 {flags}", code=code).stderr
    if cure:
        assert len(inline(f"resize p --size 1 --output-type {cure}").records) == 1


@pytest.mark.parametrize("kind", ["GIF", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_pillows_globals_change_nothing_and_stay(inline, monkeypatch, kind):
    content = encoded(photo(), kind)
    wanted = resized(content, 8)
    theirs = [
        (ImageFile, "LOAD_TRUNCATED_IMAGES", True),
        (Image, "MAX_IMAGE_PIXELS", 10),
        (GifImagePlugin, "LOADING_STRATEGY", GifImagePlugin.LoadingStrategy.RGB_ALWAYS),
    ]
    for setting in theirs:
        monkeypatch.setattr(*setting)
    filters = list(warnings.filters)
    assert resized(content, 8) == wanted
    with pytest.raises(dscli.DataError, match="cut or damaged"):
        resized(content[:-200], 8)
    assert dscli.check("one", images=True).fault_count == 1
    assert all(getattr(module, name) is value for module, name, value in theirs)
    assert warnings.filters == filters


def test_the_programs_own_threads_keep_their_switch(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    seen = []
    with own_settings():
        other = threading.Thread(target=lambda: seen.append(bool(ImageFile.LOAD_TRUNCATED_IMAGES)))
        other.start(), other.join()
        assert seen == [True] and not ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_png_may_have_much_text(inline):
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "x" * (2 << 20), zip=True)
    assert resized(encoded(photo(), "PNG", pnginfo=text), 3, output_type="array").shape == (3, 4, 3)
