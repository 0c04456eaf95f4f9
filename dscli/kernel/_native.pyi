# Generated from bindings/ by `make format`.
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from typing_extensions import Buffer

import dscli.kernel

class Rows:
    """An immutable batch of byte strings, each of which knows where it came from."""
    def __len__(self) -> int: ...
    def __getitem__(self, where: slice) -> Rows:
        """A view, which keeps the whole batch alive."""
    @property
    def form(self) -> str:
        """What the rows hold, such as `keyed values`."""
    @property
    def nbytes(self) -> int: ...
    @property
    def footprint(self) -> int:
        """The rows' bytes and their bookkeeping."""
    def of_part(self, part: int) -> Rows: ...
    def copy(self) -> Rows: ...
    def count_within(self, limit: int, overhead: int = ...) -> int:
        """How many leading rows fit in `limit` bytes, each counted `overhead` larger."""
    def origin(self, position: int) -> tuple[int, int, int]: ...
    def count_by_source(self) -> dict[int, int]: ...
    def to_list(self) -> list[bytes]: ...
    def joined(self) -> memoryview: ...
    def packed(self) -> memoryview:
        """The rows with their origins and form, for `unpack_rows` in this same version."""

def unpack_rows(packed: Buffer) -> Rows: ...
def join_rows(batches: Iterable[Rows]) -> Rows: ...
def with_sources(rows: Rows, numbers: Mapping[int, int]) -> Rows:
    """The same rows, whose origins have other numbers for their sources."""

def rows_without(rows: Rows, kept: Rows) -> Rows:
    """The others, where `kept` has some of the rows unchanged and in their order."""

def join_rows_across(inputs: Iterable[Rows]) -> Rows:
    """Row i of the result is row i of every input, end to end."""

def rows_from_list(items: Iterable[bytes], source: int = ..., first_index: int = ...) -> Rows: ...
def rows_from_fixed(
    data: Buffer, width: int, count: int, source: int, first_index: int, position: int
) -> Rows: ...
def rows_from_offsets(data: Buffer, offsets: Buffer, source: int, first_index: int) -> Rows: ...
def offsets_of(rows: Rows) -> memoryview:
    """The int64 offsets of the rows within `rows.joined()`."""

class Converter:
    """Turns each row into one other. It may be called from several threads at once."""
    def __call__(self, rows: Rows) -> Rows: ...
    def then(self, following: Converter) -> Converter:
        """Both in one pass, with no batch in between."""

IDENTITY: Converter = ...

def convert_portion(step: Converter, rows: Rows, first: int, limit: int) -> Rows:
    """Converts rows from `first` on, until the results take `limit` bytes."""

class Node:
    """A node of a type tree; `value/node.hpp` explains the attributes."""
    def __init__(
        self,
        kind: str,
        *,
        name: str = ...,
        path: str = ...,
        children: Iterable[Node] = ...,
        length: int = ...,
        optional: bool = ...,
        open: bool = ...,
        fit: dscli.kernel.Fit = ...,
        json_as_text: bool = ...,
        any_shape: bool = ...,
        any_bytes: bool = ...,
        encoding: str = ...,
        ragged_rank: int = ...,
        cell_rank: int = ...,
        with_shape: bool = ...,
        offset: int = ...,
        width: int = ...,
        swapped: bool = ...,
        zero_padded: bool = ...,
    ) -> None: ...

def validate_values() -> Converter:
    """Checks packed values that came from outside."""

def conform(type: Node, advice: str = ...) -> Converter: ...

class LogicalType:
    """`value/logical.hpp` explains this and `LeafRule`."""
    def __init__(
        self,
        family: str = ...,
        name: str = ...,
        step: int = ...,
        per_second: int = ...,
        months: bool = ...,
        zone: str = ...,
        precision: int = ...,
        scale: int = ...,
    ) -> None: ...

class LeafRule:
    def __init__(
        self,
        name: str,
        children: Iterable[LeafRule],
        path: str = ...,
        action: str = ...,
        source: LogicalType | None = ...,
        target: LogicalType | None = ...,
        rank: int = ...,
    ) -> None: ...

def convert_leaves(root: LeafRule) -> Converter: ...
def round_to_float32() -> Converter: ...
def either(first: Converter, second: Converter) -> Converter:
    """`second` for the rows that `first` refuses. Neither may be IDENTITY."""

def to_python(
    values: Rows, make_array: Callable[[str, tuple[int, ...], bytes], Any] | None = ...
) -> list[Any]:
    """
    Numbers and tensors go through `make_array(dtype, shape, data)`, or become plain Python.
    As plain Python, a narrow float is the float that it prints as.
    """

def from_python(
    records: list[Any],
    origins: Rows | None = ...,
    unpack: Callable[[Any], Any] | None = ...,
    sized_floats: bool = ...,
) -> Rows:
    """
    `unpack` turns any other object into plain Python, or a tuple of dtype, shape and data.
    With `sized_floats` a float is a float64, and not as loose as one in JSON.
    """

class JsonScanner:
    """Cuts the chunks of one file into validated JSON records, each on one line."""
    def __init__(self, source: int, max_record: int, in_array: bool) -> None: ...
    @property
    def line(self) -> int: ...
    @property
    def array_end_line(self) -> int:
        """The line of the whole array's closing bracket, or 0 until it is seen."""
    @property
    def is_misencoded(self) -> bool:
        """Whether its fault is about bytes that are no UTF-8."""
    def feed(self, chunk: Buffer, last: bool = ...) -> Rows: ...

def parse_json() -> Converter: ...
def pick_json(wanted: Iterable[str]) -> Converter:
    """As `parse_json`, for text that was validated. It may leave out what is not wanted."""

def print_json() -> Converter: ...
def print_json_line() -> Converter: ...
def end_line() -> Converter: ...

class Salvager:
    """Cuts the chunks of one file into frames or JSON `lines`, going on after damage."""
    def __init__(self, source: int, max_record: int, *, lines: bool) -> None: ...
    @property
    def origin(self) -> tuple[int, int, int]:
        """Of the next record."""
    def feed(
        self, chunk: Buffer, last: bool = ..., cut: bool = ...
    ) -> tuple[Rows, list[tuple[tuple[int, int, int], int, int, str]]]:
        """Sound rows, and the origin, start, stop and cause of each gap that has ended."""

def sift(
    rows: Rows, convert: Converter, keep_rows: bool = ...
) -> tuple[Rows, list[tuple[int, str, str, tuple[int, int, int], int]]]:
    """The rows that convert, and the code, message, field, origin and size of the others."""

def index_line() -> Converter: ...

class FrameScanner:
    """Cuts the chunks of one file into payloads, verifying both checksums of each."""
    def __init__(self, source: int, max_record: int, file_size: int | None) -> None: ...
    @property
    def origin(self) -> tuple[int, int, int]:
        """Of the next record."""
    def feed(self, chunk: Buffer, last: bool = ...) -> Rows: ...

def starts_with_frame(head: bytes) -> bool: ...
def masked_crc(data: bytes) -> int: ...
def frame_record() -> Converter: ...
def classify_payload(
    payload: bytes, /
) -> Literal["empty", "example", "sequence", "unprintable", "other"]: ...
def example_keys(type: Node) -> list[str]: ...
def decode_loose_example(wanted: Iterable[str] = ...) -> Converter: ...
def decode_example(type: Node, partial: bool = ...) -> Converter: ...
def encode_example(type: Node) -> Converter:
    """Like every typed encoder, this needs `conform` to come first."""

def encode_flat_example(type: Node, general: Converter) -> Converter:
    """A faster `general`, which must conform exactly to the type and then encode."""

def decode_sequence() -> Converter: ...
def encode_sequence(type: Node) -> Converter: ...
def decode_raw() -> Converter: ...
def encode_raw() -> Converter: ...
def decode_numpy(type: Node) -> Converter: ...
def encode_numpy(type: Node) -> Converter: ...
def to_columns(values: Rows, type: Node) -> list[tuple[int, memoryview, memoryview, memoryview]]:
    """Length, validity (a byte each; empty without nulls), offsets and data, parents first."""

def from_columns(
    columns: list[tuple[Buffer, Buffer, Buffer]],
    type: Node,
    count: int,
    source: int,
    first_index: int,
    as_json: bool = ...,
) -> Rows:
    """Values, or what `print_json_line` makes of them."""

def longest_entry(page: Buffer) -> int:
    """The size of the longest value in a Parquet dictionary of byte arrays."""

class Reading:
    """Whether a loose feature is one value or a list."""
    def __init__(self) -> None: ...
    def decide(self, is_list: bool) -> None: ...

class Term:
    """A node of an expression; `expressions/term.hpp` lists the operations."""
    def __init__(
        self,
        operation: str,
        source: str,
        operands: Iterable[Term] = ...,
        detail: bytes = ...,
        slot: int = ...,
        reading: Reading | None = ...,
        meanings: Iterable[tuple[str, LogicalType]] = ...,
        literals: Iterable[bytes] = ...,
    ) -> None: ...

class Searches:
    """`expressions/searches.hpp` explains this."""
    def __init__(self) -> None: ...
    def questions(self) -> list[tuple[bytes, bytes | None, bool, bytes, bytes, int]]: ...
    def answer(
        self,
        pattern: bytes,
        replacement: bytes | None,
        is_bytes: bool,
        holds: Buffer,
        offsets: Buffer,
        data: Buffer,
    ) -> None:
        """`holds` has a byte for each text. The replaced texts come as the questions' texts did."""
    def reject(
        self, pattern: bytes, replacement: bytes | None, is_bytes: bool, error: str
    ) -> None: ...

def evaluator(term: Term, limit: int = ..., searches: Searches = ...) -> Converter: ...
def rows_where(
    tested: Rows,
    rows: Rows,
    decode: Converter,
    term: Term,
    wanted: bool,
    limit: int,
    searches: Searches,
) -> Rows:
    """A view of the rows for which the truth of the term, on those of `tested`, is `wanted`."""

def gather_questions(values: Rows, term: Term, limit: int, searches: Searches) -> None: ...
def within_limits(edit: Converter, path: str, limit: int, may_deepen: bool) -> Converter: ...
def keep_fields(paths: Iterable[str]) -> Converter: ...
def drop_fields(paths: Iterable[str]) -> Converter: ...
def nest_under(name: str) -> Converter: ...
def add_tfds_id(prefixes: dict[int, str]) -> Converter: ...
def fill_field(path: str, whole: bytes, inside: bytes, as_feature: bool = ...) -> Converter:
    """The packed value `whole` replaces a missing field, and `inside` a null in its lists."""

def decode_field(path: str, type: Node, size_paths: Iterable[str] = ...) -> Converter:
    """Bytes become raw arrays. An axis that has a path takes its size from that field."""

def parse_tensors(path: str) -> Converter:
    """Serialized TensorProtos become their values."""

def describe_tensor(data: bytes) -> str:
    """The dtype and shape of a whole TensorProto, or else nothing."""

def set_numbers(values: Rows, path: str, numbers: Buffer) -> Rows:
    """Each record's field becomes its int64 of `numbers`."""

def set_field(path: str, compute: Converter) -> Converter: ...
def rename_fields(renames: dict[str, str]) -> Converter: ...
def find_paths(rows: Rows, decode: Converter, paths: list[str]) -> set[str]: ...
def pad_lists(
    rules: Iterable[dscli.kernel.PadRule],
    filler: bytes,
    truncate: bool,
    left: bool = ...,
    mask: bool = ...,
    with_ignored: Iterable[str] = ...,
) -> Converter:
    """Pads a record of lists of lists, and adds the field F_length beside each."""

def find_labels(values: Rows) -> tuple[list[str], list[str]]:
    """The lists that are labels, and those that cannot be."""

def bucket_number(path: str, boundaries: Iterable[int]) -> Converter: ...

class Unbatcher:
    """`records/unbatch.hpp` explains the options. Without `length_paths`, padding stays."""
    def __init__(
        self,
        whole: Iterable[str],
        length_paths: Mapping[str, str] | None,
        restores_bare: bool,
        left: bool = ...,
        masks: bool = ...,
        checks_side: bool = ...,
    ) -> None: ...
    def fitting_sides(self, values: Rows) -> tuple[bool, bool, bool]:
        """Whether the padding may be on the left, on the right, and there with the usual values."""
    def supply(self, values: Rows) -> None: ...
    def take(self, limit: int) -> Rows:
        """About `limit` bytes of records; nothing means that the supply is spent."""

def record_key(
    paths: Iterable[str] = ...,
    reverse: bool = ...,
    unwrap_lists: bool = ...,
    skip_nulls: bool = ...,
) -> Converter:
    """A value becomes the key bytes of its fields at `paths`, or of the whole record."""

def with_key(key: Converter) -> Converter:
    """A row becomes a keyed row: what `key` makes of it, and then the row untouched."""

def strip_keys(keyed: Rows) -> Rows: ...
def ids_as_names(path: str, names: Iterable[str]) -> Converter: ...
def names_as_ids(path: str, names: Iterable[str]) -> Converter: ...
def cells_as_numbers(path: str) -> Converter:
    """Text becomes the number that it is in a CSV column of numbers, if it is one."""

class KeyKinds:
    """Follows the kinds of value in the keys of these paths."""
    def __init__(self, paths: Iterable[str], reverse: bool = ...) -> None: ...
    def add(self, keyed: Rows) -> list[tuple[int, str, str, str]]:
        """The index, path, kind and any text of what these rows show for the first time."""
    @property
    def rows(self) -> int: ...
    @property
    def keys(self) -> int:
        """Without those that equal nothing."""
    def always(self) -> list[str]:
        """The paths at which every key has a value."""

def add_shuffle_keys(rows: Rows, seed: int, epoch: int, position: int) -> Rows:
    """
    Keys rows, the first of which is at `position`, by their 8-byte rank in a full shuffle.
    """

def rank_positions(numbers: Buffer, seed: int, epoch: int, back: bool) -> None:
    """Turns int64 positions into their ranks in a full shuffle, or `back`, in place."""

def philox_words(first: int, second: int, count: int, skip: int = ...) -> list[int]: ...

class SortedRun:
    """Keyed rows, in a stable order once each part is sorted."""
    def __init__(self, batches: Iterable[Rows], parts: int) -> None: ...
    def sort(self, part: int) -> None: ...
    def order(self) -> memoryview:
        """Each row's int64 position in the batches, in key order."""
    def take(self, limit: int) -> Rows: ...

class RunMerger:
    def __init__(self) -> None: ...
    def __bool__(self) -> bool: ...
    def supply(self, run: int, keyed: Rows) -> None: ...
    def merge(self, limit: int) -> tuple[Rows, int | None]:
        """Merged rows, and the run that needs its next batch, if one does."""

class ShuffleBuffer:
    def __init__(self, capacity: int, first: int, second: int) -> None: ...
    def add(self, rows: Rows) -> Rows: ...
    def drain(self, limit: int) -> Rows: ...

class Gatherer:
    """Takes a block of rows from each slot in turn, or from slots drawn at random."""
    def __init__(self, slots: int, block: int) -> None: ...
    def draw_by(self, weights: Iterable[float], first: int, second: int) -> None: ...
    @property
    def taken(self) -> list[int]:
        """How many rows each slot has given."""
    @property
    def wanted(self) -> int:
        """How many more rows it may give."""
    @wanted.setter
    def wanted(self, arg: int, /) -> None: ...
    def gather(self, limit: int) -> tuple[Rows, int | None]:
        """Rows, and the slot that ran out. Answer that with one of the three methods below."""
    def supply(self, rows: Rows) -> None: ...
    def end_visit(self) -> None: ...
    def retire(self) -> None: ...

def bundle_runs(values: Rows, size: int) -> Rows:
    """Every `size` values become a bundle: one list of whole records."""

def bundle_windows(values: Rows, size: int, step: int, most: int, limit: int) -> Rows:
    """Bundles that start `step` values apart: the `most` first, or about `limit` bytes."""

def bundle_across(inputs: Iterable[Rows]) -> Rows: ...
def transpose(single: Iterable[str] = ...) -> Converter:
    """A bundle becomes a record of lists, but for the `single` fields."""

def merge_records(names: Iterable[str]) -> Converter:
    """A bundle becomes one record with all the fields; bare record i is named `names[i]`."""

def stack_values(last_axis: bool) -> Converter: ...

class Grouper:
    """`ordering/group.hpp` explains this and `PartJoiner`."""
    def __init__(
        self,
        window: int,
        window_by_key: dict[bytes, int],
        path: str,
        ascending: bool,
        step: int = ...,
    ) -> None: ...
    @property
    def held(self) -> int: ...
    @property
    def position(self) -> int:
        """Of the next row."""
    @position.setter
    def position(self, arg: int, /) -> None: ...
    @property
    def ascending(self) -> bool: ...
    def add(self, keyed: Rows, limit: int) -> Rows: ...
    def take_leftovers(self, limit: int) -> Rows: ...
    def take_parts(self, limit: int) -> Rows: ...
    def make_parts(self, keyed: Rows) -> Rows: ...

class PartJoiner:
    def __init__(
        self,
        window: int,
        window_by_key: dict[bytes, int],
        ascending: bool,
        drop_remainder: bool,
        step: int = ...,
    ) -> None: ...
    @property
    def position(self) -> int:
        """Of the next part."""
    def add(self, parts: Rows, limit: int) -> Rows: ...
    def finish(self, limit: int) -> Rows: ...

class LargeGroup:
    def __init__(self, single: Iterable[str]) -> None: ...
    def add(self, segment: Rows) -> Rows:
        """After a group's last segment, its record of lists; before that, nothing."""

def count_whole(bundles: Rows) -> int:
    """How many leading bundles are whole groups, and not segments of a large one."""

def is_large_record(rows: Rows) -> bool:
    """Whether `LargeGroup` made these rows."""

def number_rows(keyed: Rows, seed: int, position: int) -> Rows:
    """Lets keyed rows, the first of which is at `position`, be sorted by key and back again."""

def assign_by_hash(keyed: Rows, seed: int, bounds: Iterable[int]) -> Rows:
    """The rows, each in the first part whose bound lies above a 63-bit hash of its key."""

def in_parts_of(marks: Rows, rows: Rows) -> Rows: ...
def count_parts(rows: Rows) -> dict[int, int]: ...

class HashSpread:
    """`ordering/spread.hpp` explains it."""
    def __init__(self, seed: int) -> None: ...
    def add(self, keyed: Rows) -> None: ...
    def state(self) -> tuple[int, list[int]]: ...
    def merge(self, level: int, hashes: Iterable[int]) -> None: ...
    def distinct(self) -> int: ...
    def extents(self) -> list[tuple[int, int]]: ...

class Deduplicator:
    """Keeps the first row of each key."""
    def __init__(self) -> None: ...
    @property
    def held(self) -> int: ...
    def keep_new(self, keyed: Rows) -> Rows: ...
    def take_seen(self, limit: int) -> Rows:
        """The keys so far, to be sorted ahead of the rows numbered with seed 0."""
    def keep_sorted(self, numbered: Rows) -> Rows:
        """The first rows, keyed by position."""

class Classes:
    """Counts the rows of each key."""
    def __init__(self) -> None: ...
    def held(self, parts: int) -> int: ...
    def add(self, keyed: Rows) -> None: ...
    def histogram(self) -> dict[int, int]:
        """How many classes there are of each size."""

class SortedClasses:
    """Counts the rows of each key in sorted rows, for `PartAssigner.expect_sizes`."""
    def __init__(self) -> None: ...
    def add(self, numbered: Rows) -> Rows: ...
    def finish(self) -> Rows: ...
    def histogram(self) -> dict[int, int]: ...

class PartAssigner:
    """Assigns rows to parts of exact size; `ordering/split.hpp` explains how."""
    def __init__(self, parts: int, seed: int, consecutive: bool) -> None: ...
    def allot(self, size: int, classes: int, totals: Iterable[int], started: int = ...) -> None: ...
    def skip(self, count: int) -> list[int]:
        """Passes over rows of the one class, and gives the quota from which to `resume`."""
    def resume(self, position: int, quota: Iterable[int]) -> None: ...
    def start_one_class(self, size: int) -> None: ...
    def start_classes(self, classes: Classes) -> None: ...
    def assign(self, rows: Rows) -> Rows:
        """After `start_classes`, the rows must be keyed."""
    @property
    def sizes_ahead(self) -> int: ...
    def expect_sizes(self, sizes: Rows) -> None: ...
    def assign_sorted(self, numbered: Rows) -> Rows:
        """The rows in their parts, keyed by position."""

class Observer:
    """Accumulates a profile of values. One thread at a time may use it."""
    def __init__(self) -> None: ...
    def observe(self, rows: Rows, decode: Converter) -> None: ...
    def merge(self, later: Observer) -> None: ...
    def report(self) -> dict[str, Any]:
        """The tree that a `Profile` wraps."""

def sample_values(rows: Rows, decode: Converter, capacity: int) -> dict[str, Any]:
    """
    A tree of `item` and `fields`, like a profile's.
    Each node has a random sample, of at most `capacity`, of its packed `scalars` and of the
    `lengths` of its lists.
    """

def abridge(items: int, values: int) -> Converter:
    """Cuts each list to `items`, and each record to about `values` values."""

def narrow_to_float32(paths: Iterable[str], for_key: bool) -> Converter: ...
def find_unequal(
    left: Rows, right: Rows, left_key: Converter, right_key: Converter, same_codec: bool
) -> list[int]: ...
def find_changes(
    left: Rows, right: Rows, unwrap_lists: bool
) -> list[tuple[str, str | None, str | None]]:
    """Each path at which the two first values differ, and what either has there."""

def sided(key: Converter, side: int) -> Converter:
    """A row becomes a keyed row for `Matcher`."""

class Matcher:
    """Counts sorted, sided rows; `reports/compare.hpp` explains the result."""
    def __init__(self, examples: int) -> None: ...
    def add(self, keyed: Rows) -> None: ...
    def finish(self) -> dict[str, Any]: ...

class Summand:
    """`reports/sum.hpp` explains this and the sums below."""
    def __init__(self, path: str, source: str, is_decimal: bool, scale: int) -> None: ...
    @property
    def is_decimal(self) -> bool: ...
    @property
    def scale(self) -> int: ...

def sum_by_source(values: Rows, summand: Summand) -> dict[int, bytes]:
    """Each source's saved sum."""

def merge_sums(saved: Iterable[bytes]) -> bytes: ...
def print_sum(saved: bytes, scale: int) -> str: ...
def tally(
    rows: Rows,
    decode: Converter,
    key: Converter,
    paths: Iterable[str],
    summand: Summand | None = ...,
) -> Rows:
    """One keyed list for each distinct key: its count, its sum, and then its values."""

class TallyMerger:
    def __init__(self, scale: int = ...) -> None: ...
    def add(self, keyed: Rows) -> Rows: ...
    def finish(self) -> Rows: ...

def print_tally(
    batch: int, drop_remainder: bool, as_json: bool, shows: Iterable[Converter] = ...
) -> Converter: ...
def take_rows(rows: Rows, indexes: Buffer) -> Rows:
    """A view of the rows at these indexes."""

def key_by_numbers(rows: Rows, numbers: Buffer) -> Rows:
    """Keys each row by its number, which must not be negative."""

def list_length(path: str, option: str) -> Converter:
    """A value becomes the int64 length of its list. `option` is for the message."""

def strip_numbers(numbered: Rows) -> Rows: ...
def positions_of(numbered: Rows) -> bytes: ...
def parts_of(rows: Rows) -> bytes: ...
def key_at(keyed: Rows, index: int) -> bytes: ...
def under_keys(keyed: Rows, step: Converter) -> Rows:
    """Converts rows under their keys."""

def complete_key(parts: Iterable[Converter]) -> Converter:
    """The parts' keys end to end, or one that equals nothing if any is missing or NaN."""

def drop_missing_keys(keyed: Rows) -> Rows: ...

class KeyTable:
    """Numbers distinct keys from 0, first seen first."""
    def __init__(self, expected: int = ...) -> None: ...
    def __len__(self) -> int: ...
    @property
    def held(self) -> int: ...
    def add(self, keyed: Rows) -> bytes:
        """Each row's number."""
    def find(self, keyed: Rows) -> bytes:
        """Each row's number, or the table's length if it has none."""

def with_labels(rows: Rows, labels: Buffer) -> Rows:
    """The same rows, with these origins."""

def positions_among(rows: Rows, labels: Buffer) -> memoryview:
    """Of rows that were kept in their order, the int64 positions among the labels of all."""

def holds_ascii(offsets: Buffer, data: Buffer, count: int, width: int) -> bool:
    """Whether a column of text has sound offsets, of `width` bytes each, and only ASCII."""

def skip_thrift(
    data: Buffer, start: int, kind: int, wanted: Iterable[Iterable[int]]
) -> tuple[int, memoryview]:
    """Where a value ends, and its marks: `arrays/thrift.hpp` explains them."""

class ChunkedColumns:
    """`arrays/take.hpp` explains the arguments."""
    def __init__(self, widths: Iterable[tuple[int, bool]]) -> None: ...
    def add(self, views: Iterable[tuple[Buffer, Buffer, Buffer, int]], count: int) -> None: ...
    def take(self, positions: Buffer) -> list[tuple[memoryview, memoryview, memoryview]]:
        """Any thread may call it, after the adds."""

def read_spans(
    file: int | bytes, starts: Buffer, stops: Buffer, source: int, indexes: Buffer
) -> tuple[Rows, tuple[int, int, int]]:
    """Bytes of a path or a descriptor, and then the file's inode, size and time of change."""

def permute(positions: Buffer, count: int, side: int, keys: Iterable[int]) -> bytes: ...
def origins_of(rows: Rows) -> bytes:
    """Each row's source, index and position."""

def with_origins(rows: Rows, origins: Buffer) -> Rows: ...
def unframe_records(frames: Rows) -> Rows:
    """The payloads of whole TFRecord frames, with both checksums verified."""

def first_json_values(texts: Rows) -> Rows:
    """The value that each text starts with, validated."""

def scanned_starts(rows: Rows, fed: int) -> bytes:
    """The byte at which each row starts that a `JsonScanner` gave after `fed` bytes."""

def tar_records(spans: Rows, max_record: int) -> Rows:
    """The one record in each span of a tar."""

def as_arrays() -> Converter:
    """JSON floats become float64, and lists of like numbers or tensors become tensors."""

def like_arrays(values: Rows) -> list[tuple[str | None, str, list[int], int]]:
    """Each field's name, dtype, shape and offset, if `records/arrays.hpp` finds them alike."""

def store_rows(rows: Rows) -> Rows:
    """Each row behind a checksum and its origin."""

def restore_rows(stored: Rows, sources: Buffer) -> Rows:
    """Their bytes again. A stored source number is a position among `sources`."""

def at_lines(rows: Rows, lines: Buffer) -> Rows:
    """The same rows, with these int64 line numbers in their origins."""

def shift_origins(rows: Rows, records: int, positions: int) -> Rows:
    """The same rows, so many records and lines or bytes later in their file."""

def csv_rows(
    text: Buffer, line: int, marks: tuple[str, str, bool, bool, bool, bool], last: bool
) -> tuple[bytes, bytes, int]:
    """The int64 bounds of the whole rows, their lines, and the line of a stray quote or 0."""

def csv_ragged(
    text: Buffer, bounds: Buffer, marks: tuple[str, str, bool, bool, bool, bool], width: int
) -> tuple[int, int]:
    """The first row with another number of cells, and that number."""

def csv_sorts(
    text: Buffer, bounds: Buffer, marks: tuple[str, str, bool, bool, bool, bool], is_text: bytes
) -> bytes | None:
    """For each column as int64: its sorts, cells with digits, and words. None if ragged."""

def csv_cells(
    text: Buffer, bounds: Buffer, marks: tuple[str, str, bool, bool, bool, bool], width: int
) -> list[tuple[int, memoryview, memoryview, memoryview]]:
    """
    Each column's count of nulls, and its buffers as Arrow's large strings. Empty if ragged.
    """

def parse_numbers(
    valid: Buffer, offsets: Buffer, data: Buffer, count: int, dtype: str
) -> memoryview | None:
    """A column of JSON text as numbers, or None unless they all fit the dtype exactly."""

def print_csv(type: Node, delimiter: str, guard: bool) -> Converter:
    """With `guard`, text that a spreadsheet would run is quoted behind an apostrophe."""

def print_text_line() -> Converter: ...

class Statistician:
    """`reports/statistics.hpp` explains what it keeps."""
    def __init__(self) -> None: ...
    @property
    def records(self) -> int: ...
    @property
    def held(self) -> int: ...
    def observe(self, values: Rows) -> None: ...
    def saved(self) -> bytes: ...
    def merge(self, saved: bytes) -> None: ...
    def paths(self) -> list[bytes]: ...
    def report(self, path: bytes) -> dict[str, Any]: ...

def encode_ids(
    path: str,
    keys: Rows,
    unknown: int | None,
    has_texts: bool,
    has_numbers: bool,
    has_booleans: bool,
) -> Converter:
    """Each value becomes the position of its key among `keys`."""

def standardize(path: str, scales: bytes) -> Converter:
    """`scales` has a mean, its rest and a deviation as doubles: once, or for each dimension."""

def text_to_tokenize(path: str, into: str) -> Converter: ...
def set_arrays(values: Rows, path: str, dtype: str, data: Buffer, lengths: Buffer) -> Rows:
    """Each record's field becomes the next so many numbers of `data`."""

class ListCutter:
    """`records/packing.hpp` explains this and what follows."""
    def __init__(
        self,
        paths: Iterable[str],
        length: int,
        too_long: str,
        end_to_end: bool,
        for_trainer: bool = ...,
    ) -> None: ...
    @property
    def empty(self) -> int: ...
    @property
    def too_long(self) -> int: ...
    @property
    def lost(self) -> int: ...
    @property
    def empty_at(self) -> list[int]: ...
    @property
    def dropped_at(self) -> list[int]: ...
    @property
    def other_fields(self) -> list[str]: ...
    @property
    def labels(self) -> list[str]: ...
    def start_at(self, tokens: int) -> None: ...
    def cut(self, values: Rows) -> Rows: ...

def for_transformers(has_mask: bool) -> Converter: ...
def names_a_mask(name: str) -> bool: ...
def piece_lengths(pieces: Rows) -> bytes: ...
def best_fit(lengths: Buffer, capacity: int) -> bytes: ...

class RowPacker:
    def __init__(self, length: int, fillers: Rows, segment_names: Iterable[str]) -> None: ...
    def pad_with_ignored(self, position: int) -> None: ...
    def add(self, keyed: Rows) -> Rows: ...
    def finish(self) -> Rows: ...

class TarScanner:
    """Cuts the chunks of one tar into the member rows of `tar/framing.hpp`."""
    def __init__(self, source: int, max_record: int) -> None: ...
    @property
    def origin(self) -> tuple[int, int, int]:
        """Of the next record."""
    @property
    def left_out(self) -> int: ...
    @property
    def first_left_out(self) -> str: ...
    def feed(self, chunk: Buffer, last: bool = ...) -> Rows: ...

class TarMarker:
    """`tar/adjacency.hpp` explains this and `ApartFinder`."""
    def __init__(self) -> None: ...
    @property
    def may_lie_apart(self) -> bool: ...
    def mark(self, members: Rows) -> Rows: ...

class ApartFinder:
    def __init__(self) -> None: ...
    def find(self, marks: Rows) -> Rows: ...

class TarFramer:
    """Given a `first` number, it numbers the keys from there."""
    def __init__(self, first: int | None) -> None: ...
    def frame(self, members: Rows) -> Rows: ...

def starts_with_tar_header(head: bytes) -> bool: ...
def decode_members() -> Converter: ...
def decode_named_members(type: Node, members: Iterable[str], bare: bool) -> Converter:
    """`tar/members.hpp` explains the `members`."""

def encode_members(type: Node, members: Iterable[str]) -> Converter: ...
def flatten_numbers() -> Converter:
    """The bytes of every number in a conformed value."""

def cut_sequences(
    tokens: Buffer,
    dtype: Node,
    lengths: Buffer,
    documents: Buffer,
    source: int,
    first_index: int,
    position: int,
) -> Rows:
    """
    Records of `tokens`, whose lengths are int32, and of `document` if there are any int64.
    """

def text_or_null(path: str) -> Converter: ...
def texts_to_fold(texts: Rows) -> Rows: ...
def split_words(texts: Rows, folded: Rows, classes: Buffer) -> Rows:
    """`words/words.hpp` describes the result."""

def key_by_rows(rows: Rows, keys: Rows) -> Rows: ...
def keys_of(keyed: Rows, skip: int) -> Rows: ...

SIGNATURE: int = ...

def band_rows(words: Rows, position: int, band_size: int) -> Rows: ...
def text_entries(words: Rows, offset: int) -> bytes: ...

class Linker:
    """`words/near.hpp` explains it. It writes to `entries`."""
    def __init__(self, words: Buffer, entries: Buffer, threshold: float) -> None: ...
    def link(self, bands: Rows) -> None: ...
    def dropped(
        self, start: int, stop: int
    ) -> list[tuple[tuple[int, int, int], tuple[int, int, int]]]:
        """
        The origin of each text in that range that is not its cluster's first, and the first's.
        """

def count_short_texts(words: Rows, length: int) -> int: ...

class NgramIndex:
    """Use either `find` or `find_leaks`, on one thread."""
    def __init__(self, length: int) -> None: ...
    @property
    def held(self) -> int: ...
    def add(self, words: Rows) -> None: ...
    def find(self, words: Rows, any: bool) -> tuple[bytes, bytes]:
        """How many texts each row matches, and their numbers end to end."""
    def find_leaks(self, words: Rows) -> tuple[bytes, list[tuple[int, tuple[int, int, int], str]]]:
        """A flag for each row, and the number, place and shared words of each new match."""

def scale_pixels(
    pixels: Buffer,
    width: int,
    box: tuple[float, float, float, float],
    size: tuple[int, int],
    mirrors: tuple[bool, bool],
) -> bytes:
    """The RGB pixels in a box (left, top, right, bottom), at a new width and height."""

def crop_jpeg(
    jpeg: Buffer, box: tuple[int, int, int, int]
) -> tuple[bytes, tuple[int, int, int, int]] | None:
    """
    A JPEG of the blocks that cover a box, and their own box. None if it is odd or damaged.
    """

def set_values(values: Rows, path: str, fields: Rows) -> Rows:
    """Each record's field becomes its value of `fields`."""

def keep_freed_memory() -> None:
    """
    Has the allocator reuse batch-sized blocks, for the whole process: page faults are slow.
    """

def limit_arenas(arg: int, /) -> None:
    """Has threads share the allocator's heaps, each of which keeps what was freed in it."""

def release_freed_memory() -> None: ...
