"""Image files, as the values of a field. What decodes them needs the extra `images`."""

from dscli.runtime.extras import require_extra

MOST_PIXELS = 250_000_000
LONGEST_JPEG = 65_500
CROP_AREA = 0.08, 1.0
"""The least and the most of an image that a random crop takes."""
TF_OBJECTS = "image/object"
SUFFIXES = {
    "JPEG": ("jpg", "jpeg", "jpe", "jfif"),
    "PNG": ("png", "apng"),
    "GIF": ("gif",),
    "BMP": ("bmp",),
    "WEBP": ("webp",),
    "TIFF": ("tif", "tiff"),
    "PPM": ("ppm", "pgm", "pbm", "pnm"),
    "JPEG2000": ("jp2", "j2k"),
    "AVIF": ("avif",),
    "HEIF": ("heic", "heif"),
}
"""By Pillow's name for each kind."""
_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}


class BadImage(Exception):
    """Its text completes "the image ..."."""


class UnfitImage(Exception):
    """It is sound, so --skip-bad keeps it, but it would lose something. Its text is likewise."""


class BadLabel(Exception):
    """A mask or box that cannot be of its record's image."""

    def __init__(self, field: str, cause: str) -> None:
        self.field, self.cause = field, cause


def kind_of_name(path: str) -> str | None:
    """The kind of image that a file's suffix claims."""
    _, dot, suffix = path.rpartition(".")
    return _KINDS.get(suffix.lower()) if dot else None


def parents_of(path: str) -> list[str]:
    return [path[:end] for end, letter in enumerate(path) if letter == "/"]


def require_decoders(what: str) -> None:
    require_extra("images", what, "PIL", "simplejpeg")
