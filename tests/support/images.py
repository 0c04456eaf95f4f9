"""Small image files, and folders of them."""

import io
from pathlib import Path

import numpy as np
from PIL import Image


def encoded(image, kind="JPEG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def turned(image, orientation, kind="JPEG"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, kind, exif=exif)


def photo(seed=0, height=24, width=32):
    """Smooth colours, as a photo has."""
    corners = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BICUBIC)


def write_files(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return files


def write_photos(folder, names):
    """Their contents, by name."""
    names = names.split() if isinstance(names, str) else names
    kinds = ["PNG" if name.endswith(".png") else "JPEG" for name in names]
    return write_files(folder, {n: encoded(photo(at), kinds[at]) for at, n in enumerate(names)})
