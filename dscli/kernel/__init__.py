"""The hot loops, in C++."""

from typing import Literal, TypeAlias

from dscli.kernel.arrays import decode_numpy as decode_numpy
from dscli.kernel.arrays import encode_numpy as encode_numpy
from dscli.kernel.arrays import from_columns as from_columns
from dscli.kernel.arrays import to_columns as to_columns
from dscli.kernel.auditing import Matcher as Matcher
from dscli.kernel.auditing import Salvager as Salvager
from dscli.kernel.auditing import TallyMerger as TallyMerger
from dscli.kernel.auditing import find_changes as find_changes
from dscli.kernel.auditing import find_unequal as find_unequal
from dscli.kernel.auditing import index_line as index_line
from dscli.kernel.auditing import narrow_to_float32 as narrow_to_float32
from dscli.kernel.auditing import print_tally as print_tally
from dscli.kernel.auditing import sided as sided
from dscli.kernel.auditing import sift as sift
from dscli.kernel.auditing import tally as tally
from dscli.kernel.dealing import Classes as Classes
from dscli.kernel.dealing import Dealer as PartAssigner
from dscli.kernel.dealing import FirstRows as Deduplicator
from dscli.kernel.dealing import SortedClasses as SortedClasses
from dscli.kernel.dealing import count_parts as count_parts
from dscli.kernel.dealing import deal_by_hash as assign_by_hash
from dscli.kernel.dealing import number_rows as number_rows
from dscli.kernel.expressions import Term as Term
from dscli.kernel.expressions import evaluator as evaluator
from dscli.kernel.expressions import rows_where as rows_where
from dscli.kernel.jsontext import JsonScanner as JsonScanner
from dscli.kernel.jsontext import end_line as end_line
from dscli.kernel.jsontext import parse as parse_json
from dscli.kernel.jsontext import print_line as print_json_line
from dscli.kernel.jsontext import print_value as print_json
from dscli.kernel.objects import from_python as from_python
from dscli.kernel.objects import to_python as to_python
from dscli.kernel.ordering import Gatherer as Gatherer
from dscli.kernel.ordering import Grouper as Grouper
from dscli.kernel.ordering import LargeGroup as LargeGroup
from dscli.kernel.ordering import PartJoiner as PartJoiner
from dscli.kernel.ordering import RunMerger as RunMerger
from dscli.kernel.ordering import ShuffleBuffer as ShuffleBuffer
from dscli.kernel.ordering import SortedRun as SortedRun
from dscli.kernel.ordering import add_shuffle_keys as add_shuffle_keys
from dscli.kernel.ordering import count_whole as count_whole
from dscli.kernel.ordering import is_large_record as is_large_record
from dscli.kernel.ordering import philox_words as philox_words
from dscli.kernel.ordering import record_key as record_key
from dscli.kernel.ordering import strip_keys as strip_keys
from dscli.kernel.ordering import with_key as with_key
from dscli.kernel.profile import Observer as Observer
from dscli.kernel.profile import abridge as abridge
from dscli.kernel.profile import sample_values as sample_values
from dscli.kernel.records import add_tfds_id as add_tfds_id
from dscli.kernel.records import bundle_across as bundle_across
from dscli.kernel.records import bundle_runs as bundle_runs
from dscli.kernel.records import conform as conform
from dscli.kernel.records import decode_field as decode_field
from dscli.kernel.records import drop_fields as drop_fields
from dscli.kernel.records import either as either
from dscli.kernel.records import fill_field as fill_field
from dscli.kernel.records import find_paths as find_paths
from dscli.kernel.records import keep_fields as keep_fields
from dscli.kernel.records import merge as merge_records
from dscli.kernel.records import nest_under as nest_under
from dscli.kernel.records import round_to_float32 as round_to_float32
from dscli.kernel.records import stack as stack_values
from dscli.kernel.records import transpose as transpose
from dscli.kernel.records import unbundle as unbundle
from dscli.kernel.records import validate as validate_values
from dscli.kernel.reshaping import Unbatcher as Unbatcher
from dscli.kernel.reshaping import bucket_number as bucket_number
from dscli.kernel.reshaping import convert_portion as convert_portion
from dscli.kernel.reshaping import pad_lists as pad_lists
from dscli.kernel.reshaping import rename_fields as rename_fields
from dscli.kernel.reshaping import set_field as set_field
from dscli.kernel.rows import IDENTITY as IDENTITY
from dscli.kernel.rows import Converter as Converter
from dscli.kernel.rows import Fault as Fault
from dscli.kernel.rows import Node as Node
from dscli.kernel.rows import Rows as Rows
from dscli.kernel.rows import from_fixed as rows_from_fixed
from dscli.kernel.rows import from_list as rows_from_list
from dscli.kernel.rows import from_offsets as rows_from_offsets
from dscli.kernel.rows import join as join_rows
from dscli.kernel.rows import join_across as join_rows_across
from dscli.kernel.rows import keep_freed_memory as keep_freed_memory
from dscli.kernel.rows import offsets_of as offsets_of
from dscli.kernel.rows import release_freed_memory as release_freed_memory
from dscli.kernel.rows import unpack as unpack_rows
from dscli.kernel.tfrecord import FrameScanner as FrameScanner
from dscli.kernel.tfrecord import classify as classify_payload
from dscli.kernel.tfrecord import crc32c as crc32c
from dscli.kernel.tfrecord import decode_example as decode_example
from dscli.kernel.tfrecord import decode_loose as decode_loose_example
from dscli.kernel.tfrecord import decode_raw as decode_raw
from dscli.kernel.tfrecord import decode_sequence as decode_sequence
from dscli.kernel.tfrecord import encode_example as encode_example
from dscli.kernel.tfrecord import encode_raw as encode_raw
from dscli.kernel.tfrecord import encode_sequence as encode_sequence
from dscli.kernel.tfrecord import example_keys as example_keys
from dscli.kernel.tfrecord import frame as frame_record
from dscli.kernel.tfrecord import masked_crc as masked_crc
from dscli.kernel.tfrecord import starts_with_frame as starts_with_frame

Origin: TypeAlias = tuple[int, int, int]
Fit: TypeAlias = Literal["exact", "adopt", "cast"]
__all__ = [
    "IDENTITY",
    "Classes",
    "Converter",
    "Deduplicator",
    "Fault",
    "Fit",
    "FrameScanner",
    "Gatherer",
    "Grouper",
    "JsonScanner",
    "LargeGroup",
    "Matcher",
    "Node",
    "Observer",
    "Origin",
    "PartAssigner",
    "PartJoiner",
    "Rows",
    "RunMerger",
    "Salvager",
    "ShuffleBuffer",
    "SortedClasses",
    "SortedRun",
    "TallyMerger",
    "Term",
    "Unbatcher",
    "abridge",
    "add_shuffle_keys",
    "add_tfds_id",
    "assign_by_hash",
    "bucket_number",
    "bundle_across",
    "bundle_runs",
    "classify_payload",
    "conform",
    "convert_portion",
    "count_parts",
    "count_whole",
    "crc32c",
    "decode_example",
    "decode_field",
    "decode_loose_example",
    "decode_numpy",
    "decode_raw",
    "decode_sequence",
    "drop_fields",
    "either",
    "encode_example",
    "encode_numpy",
    "encode_raw",
    "encode_sequence",
    "end_line",
    "evaluator",
    "example_keys",
    "fill_field",
    "find_changes",
    "find_paths",
    "find_unequal",
    "frame_record",
    "from_columns",
    "from_python",
    "index_line",
    "is_large_record",
    "join_rows",
    "join_rows_across",
    "keep_fields",
    "keep_freed_memory",
    "masked_crc",
    "merge_records",
    "narrow_to_float32",
    "nest_under",
    "number_rows",
    "offsets_of",
    "pad_lists",
    "parse_json",
    "philox_words",
    "print_json",
    "print_json_line",
    "print_tally",
    "record_key",
    "release_freed_memory",
    "rename_fields",
    "round_to_float32",
    "rows_from_fixed",
    "rows_from_list",
    "rows_from_offsets",
    "rows_where",
    "sample_values",
    "set_field",
    "sided",
    "sift",
    "stack_values",
    "starts_with_frame",
    "strip_keys",
    "tally",
    "to_columns",
    "to_python",
    "transpose",
    "unbundle",
    "unpack_rows",
    "validate_values",
    "with_key",
]
