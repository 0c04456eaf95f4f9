"""The options of a stage's inputs."""

from collections.abc import Callable
from typing import Annotated, Any

from dscli.cli.parsing import options_in, parse_pairs, parse_seed, parse_share
from dscli.cli.terminal import TerminalReporter
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import parse_size

_input = options_in("Inputs")
_field = options_in("Fields")
_order = options_in("ReadConfig: order")
_speed = options_in("ReadConfig: fetching")


def read_options(
    from_format: Annotated[
        str | None,
        _input(
            "--from",
            metavar="FORMAT",
            help="tfrecord[:sequence|:raw], npy, npz, "
            "jsonl[:array|:values], arrow or parquet. Default: found from the content.",
        ),
    ] = None,
    split: Annotated[
        str | None,
        _input(
            "--split",
            metavar="SPEC",
            help="The part of a TFDS folder: train, train[:10%], train+test.",
        ),
    ] = None,
    even_split: Annotated[
        str | None,
        _input("--even-split", metavar="I/N", help="One of N equal parts of that split."),
    ] = None,
    even_split_drop_remainder: Annotated[
        bool, _input("--even-split-drop-remainder", help="Make those parts exactly equal.")
    ] = False,
    allow_missing: Annotated[
        bool, _input("--allow-missing", help="Read a shard set that has gaps.")
    ] = False,
    repeat: Annotated[
        int, _input("--repeat", metavar="N", help="Read the inputs N times, as N epochs.")
    ] = 1,
    ordered: Annotated[
        bool, _input("--ordered", help="The order matters: guard it, and mark the output.")
    ] = False,
    union: Annotated[bool, _input("--union", help="Let the inputs have different fields.")] = False,
    fields: Annotated[
        list[str] | None, _field("--fields", metavar="A,B", help="Read only these fields.")
    ] = None,
    cast: Annotated[
        list[str] | None,
        _field(
            "--cast",
            metavar="F=TYPE",
            help="Declare or convert a field: int32, string, json, uint8[28,28].",
        ),
    ] = None,
    decode: Annotated[
        list[str] | None,
        _field("--decode", metavar="F=TYPE", help="Read bytes as a raw little-endian array."),
    ] = None,
    fill: Annotated[
        list[str] | None,
        _field("--fill", metavar="F=V", help="Replace a missing value. V is JSON, or text."),
    ] = None,
    scalars: Annotated[
        bool, _field("--scalars", help="Example features of one value are scalars, not lists.")
    ] = False,
    schema: Annotated[
        str | None,
        _field(
            "--schema", metavar="FILE", help="Declare every field, from inspect --json or a lock."
        ),
    ] = None,
) -> ReadOptions:
    filled = parse_pairs("--fill", fill)
    if filled:
        from dscli.schema.literals import parse_literal

        filled = {path: parse_literal(text) for path, text in filled.items()}
    if fields:
        from dscli.stream.fields import split_names

        fields = split_names(",".join(fields))
    return ReadOptions(
        format=from_format,
        split=split,
        even_split=parse_share("--even-split", even_split),
        even_split_drop_remainder=even_split_drop_remainder,
        allow_missing=allow_missing,
        repeat=repeat,
        ordered=ordered,
        union=union,
        fields=fields or (),
        cast=parse_pairs("--cast", cast),
        decode=parse_pairs("--decode", decode),
        fill=filled,
        scalars=scalars,
        schema=schema,
    )


def read_config(
    reporter: TerminalReporter,
    cycle_length: Annotated[
        int | None,
        _order(
            "--cycle-length",
            "--interleave-cycle-length",
            metavar="N",
            help="Interleave N files. Default: 1.",
        ),
    ] = None,
    block_length: Annotated[
        int | None,
        _order(
            "--block-length",
            "--interleave-block-length",
            metavar="N",
            help="Take N records from each in turn. Default: 16.",
        ),
    ] = None,
    order: Annotated[
        str | None,
        _order(
            "--order",
            metavar="stored|tfds",
            help="tfds gives the order of tfds.load: 16 files interleaved.",
        ),
    ] = None,
    shuffle_files: Annotated[
        bool | None, _order("--shuffle-files", help="Shuffle the files, as TFDS does.")
    ] = None,
    shuffle_seed: Annotated[
        str | None,
        _order(
            "--shuffle-seed",
            metavar="N",
            help="The seed of --shuffle-files, or random. Default: 0.",
        ),
    ] = None,
    reshuffle: Annotated[
        bool | None,
        _order(
            "--shuffle-reshuffle-each-iteration/--no-shuffle-reshuffle-each-iteration",
            help="Each epoch is shuffled anew. Default: on.",
        ),
    ] = None,
    interleave_sort: Annotated[
        str | None,
        _order(
            "--interleave-sort",
            metavar="HOW",
            help="Order the files by name, size, reverse or MODULE:FUNCTION.",
        ),
    ] = None,
    worker: Annotated[
        str | None,
        _order(
            "--worker",
            "--input-context",
            metavar="I/N",
            help="Read the files of worker I of N, counting from 0.",
        ),
    ] = None,
    repeat_filenames: Annotated[
        bool | None, _order("--repeat-filenames", help="Repeat the list of files for ever.")
    ] = None,
    add_tfds_id: Annotated[
        bool | None,
        _order("--add-tfds-id", help="Add tfds_id: the file's name and the record's number."),
    ] = None,
    guard: Annotated[
        bool | None,
        _order(
            "--enable-ordering-guard/--no-ordering-guard",
            help="Refuse to reorder ordered data. Default: on.",
        ),
    ] = None,
    assert_cardinality: Annotated[
        bool | None,
        _order(
            "--assert-cardinality/--no-assert-cardinality",
            help="Hold each file to its declared count. Default: on.",
        ),
    ] = None,
    deterministic: Annotated[
        bool | None,
        _order(
            "--deterministic/--no-deterministic",
            help="Without it, records come from whichever file is ready. Default: on.",
        ),
    ] = None,
    config_file: Annotated[
        str | None,
        _order(
            "--read-config",
            metavar="FILE",
            help="ReadConfig's fields, in JSON or TOML. Implies --order tfds.",
        ),
    ] = None,
    parallel_files: Annotated[
        int | None,
        _speed(
            "--num-parallel-calls-for-interleave-files",
            metavar="N",
            help="Files read at once. Default: --threads.",
        ),
    ] = None,
    parallel_decode: Annotated[
        int | None,
        _speed(
            "--num-parallel-calls-for-decode",
            metavar="N",
            help="Batches decoded at once. Default: --threads.",
        ),
    ] = None,
    skip_prefetch: Annotated[
        bool | None, _speed("--skip-prefetch", help="Do not read ahead.")
    ] = None,
    buffer_size: Annotated[
        str | None, _speed("--override-buffer-size", metavar="SIZE", help="The size of each read.")
    ] = None,
    autocache: Annotated[
        bool | None,
        _speed(
            "--try-autocache/--no-try-autocache",
            help="Later epochs of up to 250 MiB come from memory. Default: on.",
        ),
    ] = None,
) -> tuple[ReadConfig, int | None]:
    """The config, and the threads that its file asks for."""
    flags = {
        "interleave_cycle_length": cycle_length,
        "interleave_block_length": block_length,
        "order": order,
        "shuffle_files": shuffle_files or None,
        "shuffle_seed": None
        if shuffle_seed is None
        else parse_seed("--shuffle-seed", shuffle_seed, reporter),
        "shuffle_reshuffle_each_iteration": reshuffle,
        "experimental_interleave_sort_fn": _sort_function(interleave_sort),
        "input_context": parse_share("--worker", worker),
        "repeat_filenames": repeat_filenames or None,
        "add_tfds_id": add_tfds_id or None,
        "enable_ordering_guard": guard,
        "assert_cardinality": assert_cardinality,
        "deterministic": deterministic,
        "num_parallel_calls_for_interleave_files": parallel_files,
        "num_parallel_calls_for_decode": parallel_decode,
        "skip_prefetch": skip_prefetch or None,
        "override_buffer_size": None if buffer_size is None else parse_size(buffer_size),
        "try_autocache": autocache,
    }
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if config_file is None:
        return ReadConfig(**given), None
    from dscli.reading.config_file import load_read_config

    stored, threads = load_read_config(config_file)
    return ReadConfig(**{"order": "tfds", **stored, **given}), threads


def _sort_function(text: str | None) -> str | Callable[..., Any] | None:
    if text is None or ":" not in text:
        return text
    import importlib
    import sys

    module, _, name = text.partition(":")
    sys.path.append("")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"--interleave-sort cannot load {text}: {error}") from None

    def sort(pieces: list[Any]) -> Any:
        try:
            return function(pieces)
        except Exception as error:
            raise UsageError(f"--interleave-sort {text} failed: {error!r}") from error

    return sort
