"""Token files, which have no header. The modules that do the work load only when used."""

from collections.abc import Sequence

from dscli.formats.base import Format, deferred
from dscli.formats.tokens.compression import find_compression
from dscli.formats.tokens.pairs import MAGIC, has_index, is_index, pair_names, partner
from dscli.schema.settling import FormatLimits
from dscli.storage.base import Entry
from dscli.storage.compression import split_suffix
from dscli.storage.source import Source


class _Numbers(Format):
    unit = "byte"
    one_field = True

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits(self.title, missing="nowhere")


class Megatron(_Numbers):
    name, title = "megatron", "Megatron"
    suffixes = (".idx",)
    variants = ("sequences",)
    magics = (MAGIC,)
    streams = False
    describe = read = seeker = deferred("dscli.formats.tokens.megatron")
    other_files = foreign_form = deferred("dscli.formats.tokens.megatron")
    encoding = deferred("dscli.formats.tokens.megatron_writing")

    def claims(self, source: Source, told: bool) -> bool:
        if source.live or not split_suffix(source.entry.path)[0].lower().endswith(".bin"):
            return False
        if is_tokens := told or has_index(source.entry):
            find_compression(source)
        return is_tokens

    def first_file(self, entry: Entry) -> Entry:
        return (is_index(entry) and partner(entry, ".bin")) or entry

    def file_names(self, path: str) -> Sequence[str]:
        return pair_names(path)


class Raw(_Numbers):
    name, title = "raw", "raw"
    as_bytes = "raw:uint8"
    grows = True
    describe = read = unsettled_encoding = encoding = deferred("dscli.formats.tokens.raw")
    seeker = pieces = deferred("dscli.formats.tokens.raw")

    def has_variant(self, variant: str) -> bool:
        return True  # a type, which is checked where it is used

    def claims(self, source: Source, told: bool) -> bool:
        if told:
            find_compression(source)
        return told
