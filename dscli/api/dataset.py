"""A plan, and what can be done with it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from operator import index
from typing import TYPE_CHECKING, Any, SupportsIndex

from dscli.api.arguments import (
    Names,
    Path,
    known_format_options,
    listed,
    path_text,
    with_plain_integers,
)
from dscli.api.tf_spec import parser_of
from dscli.execution.accounts.run import Run
from dscli.execution.choosing import executor_for
from dscli.execution.executor import Executor
from dscli.nodes.look import GLANCE
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import Operation
from dscli.operations.batch import Batch
from dscli.operations.decoding import token_reader
from dscli.operations.dedup import Dedup
from dscli.operations.encode import Encode
from dscli.operations.filter import Filter
from dscli.operations.group import Group
from dscli.operations.join import Join, key_pairs
from dscli.operations.lists.padded import Padded
from dscli.operations.map import Map
from dscli.operations.mix import Mix
from dscli.operations.pack import Pack
from dscli.operations.read import Read
from dscli.operations.repeat import Repeat
from dscli.operations.resize import Resize, area_of, boxes_of, parse_sides
from dscli.operations.sample import Sample
from dscli.operations.select import Select
from dscli.operations.shuffle import Shuffle
from dscli.operations.sort import Sort
from dscli.operations.split import Split, one_part, parts_of
from dscli.operations.take import Head, Take
from dscli.operations.tokenize import Tokenize
from dscli.operations.unbatch import Unbatch
from dscli.operations.zip import Zip
from dscli.plan.explain import explained
from dscli.plan.lowering import apply, changed
from dscli.plan.plan import Plan
from dscli.plan.reads import for_float32
from dscli.reading.config import ReadConfig
from dscli.reports.check.check import drift_check
from dscli.reports.check.findings import CheckReport
from dscli.reports.count import Count
from dscli.reports.diff import DiffReport, diff
from dscli.reports.index import index_lines
from dscli.reports.inspect.outputs import inspect_and_write
from dscli.reports.inspect.preview import Preview, preview_of
from dscli.reports.inspect.report import Inspection, field_types
from dscli.reports.overlap import OverlapReport, overlap
from dscli.reports.statistics.stored import load_statistics
from dscli.reports.sum import Number, summing
from dscli.reports.tally import tallying
from dscli.runtime.errors import UsageError, require_count, require_positive
from dscli.runtime.options import field_names, parse_size
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.write_options import WriteOptions
from dscli.writing.document import handed_out, write_text
from dscli.writing.extraction import extract

if TYPE_CHECKING:
    import pyarrow

    from dscli.loading.source import IndexedSource


class _Hinting(type):
    """`Dataset.from_dict` is looked up here."""

    if not TYPE_CHECKING:  # a type checker would take it to allow every name

        def __getattr__(cls, name: str) -> Any:
            if name.startswith("_"):
                return type.__getattribute__(cls, name)  # for Python's own error
            from dscli.api.guesses import missing_from_class

            raise missing_from_class(cls, name)


class Dataset(metaclass=_Hinting):
    """A lazy stream of records. Methods give a new dataset; records flow only when one is used.

    Each use reads the inputs again, so a pipe can be used once. Wrong arguments and missing files
    are errors at the call that names them. A dataset pickles as its `plan`, and opens its files
    again by the same paths; `a.plan == b.plan` tells whether two do the same. There is no `len`,
    which would change how pandas and numpy treat a dataset.

    A record is a dict, or the bare value. Numbers are numpy scalars and arrays of their stored
    dtype, text is `str`, and a missing value is None or absent. Ragged and mixed lists stay lists.
    Iteration and `map` run Python for each record, so they are far slower than the other methods.
    """

    def __init__(self, executor: Executor) -> None:
        if not isinstance(executor, Executor):
            raise UsageError("dscli.read(path) and dscli.from_records(records) make a Dataset")
        self._executor = executor

    def __repr__(self) -> str:
        stream = self._executor.built
        count = "endless" if stream.endless else "unknown" if stream.count is None else stream.count
        return f"<dscli.Dataset files={len(stream.files)} records={count}>"

    def _preview(self) -> Preview:
        if parts := self._executor.built.parts:
            return Preview(f"{self!r} in the parts {', '.join(part.name for part in parts)}", [])
        return preview_of(self._stream, repr(self))

    def _repr_html_(self) -> str:
        return self._preview().to_html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._preview().to_text())

    def __getitem__(self, where: SupportsIndex | slice | str) -> Any:
        """A record, a slice as a dataset, or a part of a `split`.

        Each call reads from the start; `indexed()` gives random access.
        """
        if isinstance(where, str):
            if not (isinstance(split := self.plan.operation, Split) and split.is_last):
                raise UsageError(f"only a split has parts; select({where!r}) keeps a field")
            plan = Plan(replace(split, only=where), self.plan.inputs)
            part = changed(self._executor.built, lambda stream: one_part(stream, where))
            return Dataset(Executor(plan, part))
        if isinstance(where, slice):
            start, stop = index(where.start or 0), where.stop
            step = 1 if where.step is None else index(where.step)
            require_positive("a slice's step", step)
            if min(start, stop or 0) < 0:
                start, stop, _ = where.indices(self.count(fast=True))
            count = None if stop is None else len(range(start, min(stop, sys.maxsize), step))
            return self.take(count, skip=start, step=step)
        position = index(where) + (self.count(fast=True) if index(where) < 0 else 0)
        for record in self.take(1, skip=position) if 0 <= position <= sys.maxsize else ():
            return record
        raise IndexError(f"the dataset has no record {where}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # for Python's error, or a property's
            from dscli.api.guesses import missing_from_dataset

            raise missing_from_dataset(type(self), name)

    def __getstate__(self) -> Plan:
        if self._executor.built.live:
            raise UsageError(
                "a dataset that reads a pipe or a generator cannot be pickled; write it to a file"
            )
        return self.plan

    def __setstate__(self, plan: Plan) -> None:
        self._executor = Executor(plan)

    @property
    def plan(self) -> Plan:
        """What it reads and does, as a value that can be compared and pickled."""
        return self._executor.plan

    @property
    def schema(self) -> dict[str, str]:
        """Each field's type, as `inspect` finds it in the first 1,000 records."""
        return field_types(self._stream)

    @property
    def _single(self) -> Executor:
        """For every use but writing."""
        self.plan.require_one_output()
        return self._runner

    @property
    def _runner(self) -> Executor:
        """On the cluster, if the settings name one. Records for this process are read here."""
        if type(self._executor) is not Executor or self._executor.built.settings.cluster is None:
            return self._executor
        return executor_for(self.plan, self._executor.built.settings)

    @property
    def _built(self) -> Stream:
        """Unlike `_stream`, it runs no function to learn its types."""
        self.plan.require_one_output()
        return self._executor.built

    @property
    def _stream(self) -> Stream:
        self.plan.require_one_output()
        return handed_out(self._executor.stream)

    def apply(self, operation: Operation, *others: "Dataset") -> "Dataset":
        """Any operation, on this dataset and the others. Wrong arguments are an error now."""
        if not isinstance(operation, Operation):
            raise UsageError("apply takes an Operation; map calls a function on each record")
        inputs, operation = (self, *others), with_plain_integers(operation)
        if wrong := [type(each).__name__ for each in others if not isinstance(each, Dataset)]:
            raise UsageError(
                f"{operation.name} takes datasets, not a {wrong[0]}; "
                "dscli.read and dscli.from_records make one"
            )
        plan = Plan(operation, tuple(each.plan for each in inputs))
        return Dataset(Executor(plan, apply(operation, *(each._built for each in inputs))))

    def concat(self, *others: "Dataset", union: bool = False) -> "Dataset":
        """These records, then those of the others. With `union`, their fields may differ."""
        read = Read((), ReadConfig(), ReadOptions(union=union), self._built.settings, is_step=True)
        return self.apply(read, *others)

    def zip(
        self, *others: "Dataset", shortest: bool = False, stack: int | None = None
    ) -> "Dataset":
        """Record i of each dataset becomes one: fields merge, or values `stack` on axis 0 or -1."""
        return self.apply(Zip(shortest, stack), *others)

    def mix(
        self,
        *others: "Dataset",
        weights: Sequence[float] | None = None,
        seed: int = 0,
        stop_on_empty: bool = False,
        count: int | None = None,
        union: bool = False,
        weigh_by: str | None = None,
    ) -> "Dataset":
        """Draws from the datasets at random, in TensorFlow's order. A `count` repeats them.

        With `weigh_by`, the weights and `count` go by the items of that list, such as tokens.
        """
        given = None if weights is None else tuple(weights)
        return self.apply(Mix(given, seed, stop_on_empty, count, union, weigh_by), *others)

    def join(
        self,
        other: "Dataset",
        on: Names | Mapping[str, str],
        *,
        how: str = "strict",
        many: bool = False,
        ngrams: int | None = None,
    ) -> "Dataset":
        """Each record gains the fields of the other's record with its key. The order is kept.

        `on` names the key's fields, or maps these records' names to the other's. A record
        without a match is an error, unless `how` is inner, left, semi or anti. With `ngrams`,
        texts match if they share that many words in a row.
        """
        pairs = tuple(on.items()) if on and isinstance(on, Mapping) else key_pairs(field_names(on))
        return self.apply(Join(pairs, how, many, ngrams), other)

    def batch(
        self,
        size: int | Sequence[int],
        *,
        step: int | None = None,
        drop_remainder: bool = False,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        pad_side: str | None = None,
        pad_mask: bool = False,
        bucket_by: str | None = None,
        boundaries: Sequence[int] = (),
    ) -> "Dataset":
        """Every `size` records become one, each field gaining a leading axis.

        `pad_value` is one value, or a mapping by field in which None stands for the other
        fields. The other options of padding imply `pad`. Each bucket may have its own size.
        With `step`, a batch starts every so many records, as a window of a time series does.

        When you iterate, the first megabyte decides which fields are arrays, and of what dtype. A
        later batch that needs a wider form gets it, as do all after it. Only a Loader looks at all
        the data first.
        """
        sizes = tuple(size) if isinstance(size, Sequence) else (size,)
        padding = Batch.pad_arguments(pad, pad_value, pad_to, truncate, pad_side, pad_mask)
        return self.apply(
            Batch(sizes, drop_remainder, bucket_by, tuple(boundaries), step, **padding)
        )

    def group(
        self,
        by: Names,
        *,
        window: int | None = None,
        step: int | None = None,
        drop_remainder: bool = False,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        pad_side: str | None = None,
        pad_mask: bool = False,
    ) -> "Dataset":
        """Records with equal keys become one: keys stay single, and other fields become lists."""
        padding = Group.pad_arguments(pad, pad_value, pad_to, truncate, pad_side, pad_mask)
        return self.apply(Group(field_names(by), window, drop_remainder, step, **padding))

    def unbatch(
        self, *, keep: Names | None = None, unpad: bool = False, pad_side: str | None = None
    ) -> "Dataset":
        """Splits every list but those to `keep` on its first axis, and repeats single values."""
        return self.apply(Unbatch(field_names(keep), unpad, pad_side))

    def select(
        self,
        keep: Names | None = None,
        *,
        drop: Names | None = None,
        rename: Mapping[str, str] | None = None,
        set: Mapping[str, str] | None = None,
        enumerate: str | None = None,
    ) -> "Dataset":
        """Renames fields, sets `enumerate` to the position and then `set`, and keeps or drops.

        `rename` maps old names to new ones, and `set` maps fields to expressions, as in
        {"size": "len(text)"}. Nested fields are written "a/b".
        """
        renames, sets = tuple((rename or {}).items()), tuple((set or {}).items())
        return self.apply(Select(field_names(keep), field_names(drop), renames, sets, enumerate))

    def map(
        self,
        function: Callable[..., Any] | str,
        *,
        processes: int | None = None,
        batch_size: int | None = None,
        keep_types: Names | None = None,
        args: Mapping[str, Any] | None = None,
        skip_bad: bool = False,
        random: bool = False,
        seed: int = 0,
    ) -> "Dataset":
        """Calls `function` once on each record, or on each dict of `batch_size`, in order.

        A generator yields any number of records. With `processes`, copies of the function run in
        that many other processes. A field that it does not change keeps its type, such as a time or
        class names, and one in `keep_types` does even if it is changed. `args` are keywords for the
        function, or for its class. `skip_bad` leaves out a record on which it raises. With
        `random`, it is called with a `numpy.random.Generator` too, the record's own in each epoch.

        It may return whatever `from_records` takes, and a Python float is a float64. Without
        `processes` it runs in this process, and its exceptions propagate unchanged.

        A file, `to_arrow` and reports that read everything see all results before they fix the
        types. A loop, stdout and `head` go by the first 16, and a later change to a field that was
        kept is an error. A `datetime` that it returns stays ISO 8601 text where the results cannot
        be seen first, as under a Loader.
        """
        kept, pairs = field_names(keep_types), tuple((args or {}).items())
        return self.apply(Map(function, processes, batch_size, kept, pairs, skip_bad, random, seed))

    def encode(
        self,
        stats: Path,
        *,
        ids: Names | None = None,
        standardize: Names | None = None,
        unknown: int | None = None,
        axis: str | None = None,
    ) -> "Dataset":
        """Categories become ids and numbers standard scores, by the file of `write_stats`."""
        statistics = load_statistics(os.fspath(stats))
        names = field_names(ids), field_names(standardize)
        return self.apply(Encode(statistics, *names, unknown, axis))

    def tokenize(
        self,
        tokenizer: Path,
        *,
        field: str = "text",
        into: str = "tokens",
        keep_text: bool = False,
        special_tokens: bool = True,
        bos: str | int | None = None,
        eos: str | int | None = None,
        dtype: str = "int32",
        parse_special_tokens: bool = False,
        split_special_tokens: bool = False,
        chat: str | None = None,
        completion: str | None = None,
        labels: str | None = None,
        template: Path | None = None,
        template_args: Mapping[str, Any] | None = None,
        date: str | None = None,
        skip_bad: bool = False,
    ) -> "Dataset":
        """Text or chats become token ids, by a tokenizer.json, its folder, or a name on the Hub.

        The text in `field` is replaced by the ids in `into`, and nothing is cut or padded. `chat`
        names a list of messages, and `completion` a text that follows `field`. Both add `labels`,
        which hold the token where the model is to learn, and else -100.

        The ids have the tokenizer's own special tokens, and `bos` and `eos` are not added at an end
        that has them already. Text that spells a special token stays text. If the first texts look
        like rendered chats, you must choose `parse_special_tokens` or `split_special_tokens`.
        Version 0.2x of `tokenizers` gives the same ids as 1.x, far more slowly.

        A `chat` is a list of messages, or JSON text of one. Its template writes any BOS. Of several
        named templates, a chat with tools gets `tool_use`. A message's other keys reach the
        template unless they are null, and `reasoning_content`, `thinking` and `reasoning` are one
        field. With `completion`, the two texts are joined as they are, and a token that straddles
        them is labelled. Labels are not shifted.
        """
        first, last = (None if each is None else str(each) for each in (bos, eos))
        fields = os.fspath(tokenizer), field, into, keep_text
        spelt = parse_special_tokens, split_special_tokens
        plain = (*fields, special_tokens, first, last, dtype, *spelt)
        file = None if template is None else os.fspath(template)
        return self.apply(
            Tokenize(*plain, chat, completion, labels, file, template_args, date, skip_bad)
        )

    def pack(
        self,
        length: int,
        *,
        field: Names = "tokens",
        method: str = "best-fit",
        window: int | None = None,
        too_long: str | None = None,
        pad_value: Any = None,
        segments: bool = True,
        drop_remainder: bool = False,
        for_: str | None = None,
    ) -> "Dataset":
        """Fills rows of `length` from the lists in `field`. `pad_value` is as in `batch`.

        With `for_="transformers"`, a batch of rows goes to `model(**batch)` as it is.
        """
        fillers = Padded.pad_arguments(False, pad_value, None, False)["pad_value"]
        choices = method, window, too_long, fillers, segments, drop_remainder, for_
        return self.apply(Pack(length, field_names(field), *choices))

    def resize(
        self,
        size: int | str | Sequence[int],
        *,
        field: str = "image",
        output_type: str | None = None,
        quality: int | None = None,
        skip_bad: bool = False,
        crop: str = "center",
        area: Sequence[float] | None = None,
        flip: bool = False,
        seed: int = 0,
        masks: Names | None = None,
        boxes: str | Mapping[str, str] | None = None,
        box_fields: Names | None = None,
    ) -> "Dataset":
        """Scales each image's shorter side to `size`, or crops it to a (height, width).

        `crop` is "center", "random" or "none". Random crops and flips differ in each epoch, and
        repeat exactly. `masks` and `boxes`, as "bbox:xywh" or {"bbox": "xywh"}, follow the image.

        A palette or CMYK becomes RGB. A `field` that is itself a mask, by its name or by its few
        flat colours, is not blended. Where the kind of file changes, a stored `format` follows, and
        a `path` gains a suffix, as in `a.bmp.png`. An animation needs an `output_type`, and then
        gives its first frame.

        A mask becomes a PNG, or a TIFF if it has floats or signed numbers; with
        `output_type="array"` it is its values in their own dtype. Boxes become float32 unless they
        are declared float64, and an `area` among `box_fields` follows its box. Pillow's globals,
        such as `LOAD_TRUNCATED_IMAGES`, change no result.
        """
        text = str(size) if isinstance(size, int | str) else "x".join(map(str, size))
        plain = parse_sides("--size", text), field, output_type, quality, skip_bad
        labels = field_names(masks), boxes_of(boxes), field_names(box_fields)
        return self.apply(Resize(*plain, crop, area_of(area), flip, seed, *labels))

    def take(self, count: int | None = None, *, skip: int = 0, step: int = 1) -> "Dataset":
        """Skips `skip` records, keeps every `step`th, and stops reading after `count` of those."""
        return self.apply(Take(count, skip, step))

    def head(self, count: int = 10, *, tokenizer: Path | None = None) -> "Dataset":
        """The first records. A `tokenizer` makes text of their tokens, and marks the labelled."""
        return self.apply(Head(count, tokenizer=path_text(tokenizer)))

    def filter(
        self,
        where: str | Callable[[Any], Any] | None = None,
        *more: str | Callable[[Any], Any],
        function: Callable[..., Any] | str | None = None,
        processes: int | None = None,
        batch_size: int | None = None,
        args: Mapping[str, Any] | None = None,
        skip_bad: bool = False,
    ) -> "Dataset":
        """The records for which every expression, or function, is true.

        The keywords are `map`'s, and are for the last test. `function` is one that may be a name.
        """
        tests = [] if where is None else [where, *more]
        if function is None and tests and not isinstance(tests[-1], str):
            function = tests.pop()
        dataset, texts = self, list[str]()
        for test in tests:
            if isinstance(test, str):
                texts.append(test)
            else:
                dataset, texts = dataset.apply(Filter(tuple(texts), test)), []
        pairs = tuple((args or {}).items())
        return dataset.apply(Filter(tuple(texts), function, processes, batch_size, pairs, skip_bad))

    def sample(
        self,
        *,
        fraction: float | None = None,
        count: int | None = None,
        stratify: Names | None = None,
        balance: Names | None = None,
        seed: int = 0,
    ) -> "Dataset":
        """Each record with the chance `fraction`, or exactly `count` of them, in their order.

        With `balance`, every class gets as many as the rarest has, or an equal share of `count`.
        """
        count = count and index(count)
        return self.apply(
            Sample(fraction, count, field_names(stratify), seed, field_names(balance))
        )

    def dedup(
        self,
        by: Names | None = None,
        *,
        near: str | None = None,
        threshold: float | None = None,
        against: "Dataset | None" = None,
        report: Path | None = None,
    ) -> "Dataset":
        """The first of the records that are equal in these fields or in all, or `near` in text.

        The records of `against` count as earlier ones, and are not in the result.
        """
        old = [] if against is None else [against]
        dedup = Dedup(field_names(by), near, threshold, path_text(report), bool(old))
        return self.apply(dedup, *old)

    def repeat(self, times: int | None = None) -> "Dataset":
        """The records `times` times, or for ever. Each time is an epoch, and is shuffled anew."""
        return self.apply(Repeat(times))

    def shuffle(self, *, seed: int = 0, buffer: int | None = None) -> "Dataset":
        """A uniform permutation; with a `buffer` of records, TensorFlow's shuffle exactly."""
        return self.apply(Shuffle(seed, buffer))

    def sort(self, by: Names | None = None, *, reverse: bool = False) -> "Dataset":
        """A stable sort by these fields, or by the whole record. Missing values come last."""
        return self.apply(Sort(field_names(by), reverse))

    def split(
        self,
        into: str | Mapping[str, float],
        *,
        seed: int = 0,
        stratify: Names | None = None,
        by: Names | None = None,
        consecutive: bool = False,
    ) -> "Dataset":
        """Deals the records into parts, such as {"train": 90, "val": 10}.

        Take one, as `["train"]`, or `write` all, to a path with `{split}` or to a TFDS folder.
        """
        return self.apply(
            Split(parts_of(into), seed, field_names(stratify), field_names(by), consecutive)
        )

    def explain(self) -> None:
        """Prints the optimized nodes, with the fields that each scan reads. It runs nothing."""
        print(explained(self._executor.built))

    def count(self, *, fast: bool = False) -> int:
        """The number of records. It verifies what it reads, unless `fast` finds it declared."""
        self._built.require_finite("count")
        if fast and self._built.count is not None:
            return self._built.count
        return self.count_files(fast=fast).records or 0

    def count_files(self, *, fast: bool = False) -> Count:
        """The number of records in all, and from each file."""
        return self._single.count(fast)

    def count_workers(self, workers: int, *, fast: bool = False) -> list[int]:
        """The records that each of so many workers would get, as they share out the files."""
        require_positive("--workers", workers)
        self._built.require_finite("count --workers")
        if self._built.runs is None:
            raise UsageError(
                "count_workers takes files as they are stored; for a longer pipeline, "
                "count each worker's own, read with ReadConfig(input_context=(index, workers))"
            )
        return self.count_files(fast=fast).by_worker(workers)

    def count_by(self, by: Names) -> Iterator[tuple[Any, int]]:
        """Each value of a field, in order, with its count. Several fields give a tuple."""
        with self._single.reporting(
            "count_by", partial(tallying, paths=field_names(by))
        ) as tallies:
            yield from tallies.items()

    def sum(self, expression: str) -> Number:
        """The exact sum of an expression such as "len(tokens)". It leaves out missing values."""
        return self._single.report("sum", partial(summing, text=expression))[1].number

    def sum_by(self, by: Names, expression: str) -> Iterator[tuple[Any, Number]]:
        """As `count_by`, with the `sum` of each value's records in place of their count."""
        report = partial(tallying, paths=field_names(by), summed=expression)
        with self._single.reporting("sum_by", report) as tallies:
            yield from tallies.items()

    def inspect(
        self,
        *,
        all: bool = False,
        html: Path | None = None,
        write_stats: Path | None = None,
        force: bool = False,
        tokenizer: Path | None = None,
    ) -> Inspection:
        """What the first 1,000 records hold, or `all` of them.

        With `html`, it also writes a page of charts there. With `write_stats`, it reads all, and
        writes the statistics that `encode` and `check` take. `force` replaces an existing file.
        With a `tokenizer`, it prints the first records' tokens as text.
        """
        self.plan.require_one_output()
        executor = self._runner if all or write_stats is not None else self._executor
        paths = path_text(html), path_text(write_stats)
        run = partial(executor.report, "inspect", look=GLANCE)
        stream = executor.stream
        reader = None if tokenizer is None else token_reader(os.fspath(tokenizer), stream.schema)
        return inspect_and_write(stream, run, all, *paths, force, reader)

    def tf_spec(self, *, all: bool = False) -> str:
        """Python code that defines `parse(serialized)`, for plain TensorFlow.

        Loose fields get the layout of the first 1,000 records, or of `all` of them.
        """
        return parser_of(self.plan, self._stream, all)

    def check(
        self,
        *,
        require: str | Iterable[str] = (),
        images: bool = False,
        drift: Path | None = None,
        max_drift: float | None = None,
    ) -> CheckReport:
        """Tests kinds, expressions, `images`, and the `drift` from stored statistics.

        To read past damage, or use a lock, call `dscli.check`.
        """
        return self._single.check(listed(require), drift_check(path_text(drift), max_drift), images)

    def diff(self, other: "Dataset", *, unordered: bool = False, limit: int = 10) -> DiffReport:
        """Compares all records by value, and describes the first `limit` differences."""
        require_count("--limit", limit)
        other.plan.require_one_output()
        report = partial(diff, unordered=unordered, limit=limit)
        return self._single.report("diff", report, other._executor)

    def overlap(
        self, other: "Dataset", *, by: Names = (), limit: int = 10, ngrams: int | None = None
    ) -> OverlapReport:
        """Counts the records, or values of the fields `by`, that both have. It shows `limit`.

        A field may be "left=right". With `ngrams`, texts need only share that many words in a row.
        """
        require_count("--limit", limit)
        paths = () if by == () else field_names(by)
        report = partial(overlap, by=paths, limit=limit, ngrams=ngrams)
        return self._single.report("overlap", report, other._executor)

    def index(self, output: Path | None = None, *, force: bool = False) -> None:
        """Writes `offset length` lines for one uncompressed TFRecord. No `output` means stdout."""
        write_text(index_lines(self._stream), path_text(output), force)

    def extract(self, output: Path, *, field: str = "image", force: bool = False) -> int:
        """Writes each value to a file, as "out/{label}/{index}.jpg" names it. Gives their count."""
        return extract(self._stream, field, os.fspath(output), force)

    def __iter__(self) -> Iterator[Any]:
        """Each record, as a dict of numpy values or as its bare value."""
        from dscli.batch.python_values import records_in

        if self.plan.gives_batches:
            from dscli.loading.iteration import batches_of

            return batches_of(self._stream)
        return (each for rows in self._stream.values().batches(Task()) for each in records_in(rows))

    def indexed(self, cache: Path | None = None) -> "IndexedSource":
        """Any record by its position: `len(source)`, `source[i]` and `source.batch(indexes)`.

        Indexes, and copies of what cannot be read in place, are kept in the folder `cache`. By
        default that is `dscli` under XDG_CACHE_HOME.
        """
        from dscli.loading.source import IndexedSource

        return IndexedSource(self.plan, self._built, path_text(cache))

    def to_arrow(self) -> "pyarrow.RecordBatchReader":
        """Arrow record batches, as a Parquet output would hold them."""
        from dscli.api.handoff import arrow_reader

        self.plan.require_one_output()
        return arrow_reader(self._executor.whole())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets polars and DuckDB take a dataset as it is."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __arrow_array__(self, type: Any = None) -> "pyarrow.Array":
        """Without it, `pyarrow.array` would take what has `__getitem__` to have a length."""
        import pyarrow

        return pyarrow.array(iter(self), type)

    def to_pandas(self) -> Any:
        """A DataFrame of all records. Integers beside nulls stay exact, as objects."""
        if find_spec("pandas") is None:
            raise UsageError("to_pandas needs pandas, which is not installed")
        return self.to_arrow().read_all().to_pandas(integer_object_nulls=True)

    def as_tf_dataset(self) -> Any:
        """A `tf.data.Dataset` of the same records. It needs the extra `tensorflow`.

        Lists of varying length are ragged, a list of objects is an object of lists, and a missing
        value is an error that `fill` mends. Loose fields cost an extra pass to find their types, as
        they do in `to_arrow`.
        """
        from dscli.api.handoff import tf_dataset

        return tf_dataset(self._stream, self.plan.gives_batches)

    def write(
        self,
        output: Path | None = None,
        *,
        to: str | None = None,
        compress: str | None = None,
        shards: int | None = None,
        shard_size: int | str | None = None,
        shard_records: int | None = None,
        tfds: str | None = None,
        as_split: str | None = None,
        supervised: Names | None = None,
        float32: bool = False,
        force: bool = False,
        append: bool = False,
        checkpoint: Path | None = None,
        run_report: Path | None = None,
        dropped: Path | None = None,
        **format_options: Any,
    ) -> list[str]:
        """Writes every file or none, and returns their paths. No `output` means stdout.

        The name tells the format and compression, unless `to` or `compress` does. `shards`,
        `shard_size` or `shard_records` divides the output, and `tfds` makes a folder that TFDS
        loads. An existing output is an error without `force` or `append`. `checkpoint` is a folder
        that keeps finished work, `run_report` a file of counts, and `dropped` a folder for the
        records that were left out.

        A file and a set of shards of one name are one output, and `force` replaces either with the
        other. To `append` to a set, name it without `@N`. An append keeps the stored types and
        compression, and leaves an index or a lock out of date.
        """
        if isinstance(shard_size, str):
            shard_size = parse_size("--shard-size", shard_size)
        options = WriteOptions(
            output=path_text(output),
            to=to,
            compress=compress,
            shards=shards,
            shard_size=shard_size,
            shard_records=shard_records,
            tfds=tfds,
            as_split=as_split,
            supervised=field_names(supervised),
            float32=float32,
            force=force,
            append=append,
            checkpoint=path_text(checkpoint),
            run_report=path_text(run_report),
            dropped=path_text(dropped),
            format_options=known_format_options(format_options, writing=True),
        )
        built = self._executor.built
        narrows = float32 and not built.live  # a pipe cannot be opened again
        plan = for_float32(self.plan) if narrows else self.plan
        if options.needs_accounts:
            with Run(built.settings, options).reported() as run:
                files = run.write(plan)
        else:
            files = (executor_for(plan, built.settings) if narrows else self._runner).write(options)
        return [file.path for file in files if file.path]
