"""What a format is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from enum import IntEnum
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches, packed
from dscli.batch.codec import Codec
from dscli.batch.pushdown import EVERYTHING, Pushdown
from dscli.batch.steps import ColumnStep, Step
from dscli.formats.damage import Damage, OnDamage
from dscli.formats.pieces import Piece
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError
from dscli.runtime.origins import Unit, translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import prefetch
from dscli.schema.conversions import to_nat
from dscli.schema.paths import lies_under
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.base import Entry, Output
from dscli.storage.source import Source


class Evidence(IntEnum):
    """How strongly a file's start speaks for a format. A fitting suffix alone is NAMED."""

    NONE = 0
    FAINT = 1
    NAMED = 2
    LIKELY = 3
    SURE = 4


class OpenOptions(NamedTuple):
    """What the command line and metadata say about a file before it is opened."""

    variant: str = ""
    member: str | None = None
    schema: Type | None = None
    past_damage: bool = False
    """It will be salvaged, so damaged first records should not decide what it holds."""
    own: Any = None
    """An instance of the format's `read_options`."""
    fields: tuple[str, ...] | None = None
    """The paths of all that will be used, so a format may leave out the rest. None is all."""
    cast: Mapping[str, Type] = {}
    """The types that fields will be given, for a format whose values are text until then."""

    def wants(self, name: str) -> bool:
        """Whether any of a top-level field will be used."""
        return self.fields is None or any(
            name == path or lies_under(name, path) or lies_under(path, name) for path in self.fields
        )


class FileHeader(NamedTuple):
    """What the start of a file tells."""

    codec: Codec
    schema: Type
    variant: str = ""
    records: int | None = None
    """Any other number of rows is damage."""
    ordered: bool = False
    is_empty: bool = False
    """It has no records and declares nothing, so it agrees with any other input."""
    first_checksum: int | None = None
    undecodable_advice: str = ""
    """Given if a row that was read soundly may still not decode: `repair` then drops it."""
    label: str = ""
    """What `zip` calls a bare value, if not by the file's name."""
    detail: Any = None
    """Whatever the format's own `read` needs."""
    left_out: tuple[str, ...] = ()
    """Fields that are not wanted, and so are in neither the `schema` nor the rows."""
    unlocked: tuple[str, ...] = ()
    """Paths of fields that only metadata gives, or types. A lock holds just what is stored."""
    survey: "Callable[[Sequence[FileHeader], bool], Sequence[FileHeader]] | None" = None
    """Completes the headers of all inputs that have it, where types depend on all their values.

    Its flag is `ReadOptions.streamed`.
    """


class ReadContext(NamedTuple):
    source: Source
    header: FileHeader
    number: int
    """The source number for the rows' origins."""
    chunk_size: int = BATCH_BYTES
    keep: bool = False
    """A pipe must keep what it reads."""
    span: range | None = None
    """To read only one of the format's `pieces`, with origins that count from its start."""
    before: tuple[int, int] = (0, 0)
    """The records and lines before that piece, which only a `columnar` format adds itself."""
    room: int = 0
    """The bytes that it may hold besides, to decode ahead on threads."""
    pushdown: Pushdown = EVERYTHING
    ahead: bool = False
    """A thread reads the `chunks`. Only for a file, where no read blocks for long."""

    def chunks(self) -> Iterator[bytes]:
        if self.span:
            return self.source.chunks_in(self.span, self.chunk_size)
        chunks = self.source.chunks(self.chunk_size, keep=self.keep)
        return prefetch(chunks, self.source.settings.threads) if self.ahead else chunks


class Seeker(ABC):
    """Reads any of a file's records on its own. Its arrays are numpy's."""

    count: int | None = None
    """If it needs no index, the number of records."""
    item: Any = "<i8"
    """The dtype of its index, which may take 12 bytes for each record."""

    def scan(self, write: Callable[[Any], None]) -> int | None:
        """Writes the index in pieces, and gives the count; None if it cannot seek after all."""
        return self.count

    @abstractmethod
    def read(self, index: Any, records: Any) -> Rows:
        """The rows that the format's `read` gives for these int64 numbers, in their order.

        The index takes only arrays as subscripts. It verifies any checksum, and refuses a file
        that has changed. Any thread may call it.
        """


class EncodeOptions(NamedTuple):
    variant: str = ""
    piped: bool = False
    own: Any = None
    """An instance of the format's `write_options`."""
    joins: FileHeader | None = None
    """With --append, that of a stored file."""


class Sink(Protocol):
    """Writes encoded rows to one file."""

    def write(self, rows: Rows) -> None: ...

    def finish(self) -> Sequence[Iterable[bytes]] | None:
        """Ends the content, and gives that of any further `file_names`. The caller closes."""


class PlainSink:
    """For a format whose file is its encoded rows, end to end."""

    def __init__(self, output: Output, count: int | None) -> None:
        self._output = output

    def write(self, rows: Rows) -> None:
        self._output.write(rows.joined())

    def finish(self) -> Sequence[Iterable[bytes]] | None:
        return None


class Encoding(NamedTuple):
    """How one stream becomes one format. A sidecar keeps the `variant` and `schema`, if any."""

    convert: Step | ColumnStep
    """From the stream's rows to what the sink takes."""
    open_sink: Callable[[Output, int | None], Sink] = PlainSink
    """Given the number of records that will come, if it is known."""
    variant: str = ""
    schema: Type | None = None
    header_size: int = 0
    file_size: Callable[[int, int], int] | None = None
    """At most, for so many encoded rows and bytes, if the sink adds more than a header."""
    open_framer: Callable[[int], Step] | None = None
    """A last step that sees each part's rows in order, given the number of the first."""
    notes: tuple[str, ...] = ()
    conclude: "Callable[[Encoding, Sequence[Any]], Encoding] | None" = None
    """Has the last word before the commit, given the `summary` of each finished sink."""


class _Deferred(str):
    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, staticmethod(lambda *args: getattr(import_module(self), name)(*args)))


def deferred(module: str) -> Any:
    """Methods that are the module's functions of the same names. It loads at the first call."""
    return _Deferred(module)


class Format(ABC):
    """Every run loads every format, so one that needs a library has `deferred` methods."""

    name: str
    suffixes: tuple[str, ...] = ()
    magics: tuple[bytes, ...] = ()
    variants: tuple[str, ...] = ()
    """What may follow its name and a colon."""
    unit: Unit = "record"
    """What errors give as a record's place."""
    read_options: type | None = None
    write_options: type | None = None
    """Dataclasses of its own options, declared with `runtime.options.option`."""
    columnar: bool = False
    """`read` may give `Columns`."""
    takes_predicates: bool = False
    """`read` may skip records by them, so it checks their count and places its errors itself."""
    is_surveyed: bool = False
    """How one file is read depends on the others: its header has a `survey`."""
    has_members: bool = False
    """FILE:MEMBER reads a part of it."""
    framing: int | None = None
    """If a file is only its rows, the bytes that it adds to each."""
    seekable: bool = False
    """A record can be read on its own from its offset and length, which `index` lists."""
    salvageable: bool = False
    """`salvage` tells which bytes were lost, so `repair` takes it."""
    resumes: bool = False
    """`salvage` can tell records from noise, and so go on after damage."""
    checksummed: bool = False
    """`salvage` never gives an altered record."""
    opens_by_name: bool = True
    """Its `read` may go around the store, which would notice a file that changes meanwhile."""
    writable: bool = True
    is_text: bool = False
    takes_any_text: bool = False
    """No content speaks for it, so only a suffix or --from chooses it."""
    streams: bool = True
    """What is written can be read before it ends, so it may be endless."""
    keeps_loose: bool = False
    """Where it needs no settled type, that goes for any values."""
    keeps_sidecar: bool = False
    """Its encodings name a variant, which the file cannot tell."""
    numbered_last: bool = False
    """Its shards are a.suffix-00000-of-00002, and not a-00000-of-00002.suffix."""
    one_field: bool = False
    """It holds one field of numbers, and not that field's name."""
    as_bytes: str = ""
    """If a file holds neither types nor records, only values, the --from that reads its bytes."""
    pipe_start: bytes = b""
    """What every pipe of it starts with, if an empty one should count as a failure."""

    @property
    def title(self) -> str:
        return self.name.upper()

    @property
    def grows(self) -> bool:
        """Encoded rows can be added at a file's end."""
        return self.framing is not None

    def has_variant(self, variant: str) -> bool:
        return variant in self.variants

    def claims(self, source: Source, told: bool) -> bool:
        """For a file whose content may look like anything. It then sets the compression too."""
        return False

    def detect(self, head: bytes, named: bool) -> Evidence:
        """`head` has at least 12 bytes, unless the file or its first line is shorter."""
        return Evidence.SURE if head.startswith(self.magics) else Evidence.NONE

    @abstractmethod
    def describe(self, source: Source, options: OpenOptions) -> FileHeader: ...

    @abstractmethod
    def read(self, context: ReadContext) -> MixedBatches:
        """Yields every sound record before raising an error about a later one."""

    def read_part(self, context: ReadContext, records: range) -> Batches | None:
        """Just these records, if it can start at any without reading those before."""
        return None

    def seeker(self, context: ReadContext) -> Seeker | None:
        """For random access to a file in place. Without one, its records are copied."""
        return None

    def other_files(self, context: ReadContext) -> Iterable[Entry]:
        """Those that its records also come from."""
        return ()

    def pieces(self, context: ReadContext, count: int) -> Iterable[Piece]:
        """About so many that make up an uncompressed file, if `read` can take each on its own."""
        return ()

    def salvage(self, context: ReadContext, lost: OnDamage) -> Batches:
        """Like `read`, but damage goes to `lost`."""
        try:
            with translate_errors(), closing(packed(self.read(context))) as batches:
                yield from batches
        except DataError as error:
            error.file = error.file or context.source.name
            lost(Damage(error))

    def locked_bytes(self, header: FileHeader) -> Step:
        """From rows to what a lock hashes, which may never change."""
        return header.codec.decoder().then(to_nat(header.schema)).then(kernel.print_json_line())

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        """For rows that can be written as they are, or a format that needs no types."""
        return None

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits(self.title)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        """For a `schema` that was settled within the `limits`."""
        raise NotImplementedError(f"{self.name} has no encoding for settled types")

    def first_checksum(self, encoded: Rows) -> int | None:
        """For a sidecar to know its file by: what `describe` will find for these first rows."""
        return None

    def foreign_form(self, header: FileHeader) -> str | None:
        """What a file is, if that is only read, so that --append would mix or change its form."""
        return None

    def file_names(self, path: str) -> Sequence[str]:
        """The files that make one output. The sink writes the first."""
        return [path]

    def first_file(self, entry: Entry) -> Entry:
        """The one of its `file_names` that is read, given one that has a suffix of its own."""
        return entry
