"""Decides once, from a stream's first records, which loose features are lists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from dscli.batch.batches import Batches, held_back
from dscli.batch.codec import VALUES
from dscli.batch.steps import Step, apply_steps
from dscli.kernel import Converter, Fault, Observer, Reading, Rows, keep_fields
from dscli.nodes.stream import Map, Stream
from dscli.nodes.watch import watched
from dscli.runtime.errors import DscliError
from dscli.schema.paths import join_path
from dscli.schema.profile import Profile
from dscli.schema.types import BARE_NAME

_SAMPLE = 1000
_HOLD_BYTES = 32 << 20


def deciding(stream: Stream, readings: Mapping[str, Reading], *later: Step) -> Stream:
    """The same stream, which sets `readings` before its first record goes on."""
    node = stream.node
    if isinstance(node, Map) and isinstance(node.step, Converter) and not node.operation:
        # A converter can run twice on the sample, so it goes after, and fuses with those to come.
        before = deciding(node.inputs[0], readings, node.step, *later)
        return replace(stream, node=replace(node, inputs=(before,)))
    is_decided = False

    def watch(batches: Batches) -> Batches:
        nonlocal is_decided
        if not is_decided:
            sample = _Sample(stream, later, list(readings))
            _, batches = held_back(batches, sample.is_enough)
            if sample.is_too_large and not stream.live:
                sample = _Sample(stream, later, list(readings))
                sample.read_again()
            for path, is_list in sample.lists.items():
                readings[path].decide(is_list)
            is_decided = True
        yield from batches

    return watched(stream, watch)


class _Sample:
    def __init__(self, stream: Stream, steps: Sequence[Step], paths: list[str]) -> None:
        """Any `steps` end in values."""
        self._stream, self._steps = stream, steps
        self._paths = paths
        self._decoder = (VALUES if steps else stream.codec).decoder(paths).then(keep_fields(paths))
        self._observer = Observer()
        self._left, self._size, self.is_too_large = _SAMPLE, 0, False
        self.lists: dict[str, bool] = {}
        """For each path at which features were seen, whether some had not just one element."""

    def is_enough(self, rows: Rows) -> bool:
        self._size += rows.footprint
        # A quiet pipe is waited for only while a feature may yet turn out to be a list.
        is_known = self._add(rows) if rows else self._left < _SAMPLE and all(self.lists.values())
        self.is_too_large = not is_known and self._size > _HOLD_BYTES
        return is_known or self.is_too_large

    def read_again(self) -> None:
        with suppress(DscliError), closing(self._stream.head(_SAMPLE)) as batches:
            any(map(self._add, batches))

    def _add(self, rows: Rows) -> bool:
        """Tells whether later records can change nothing."""
        rows, fault = apply_steps(self._steps, rows[: self._left])
        self._left = 0 if fault else self._left - len(rows)
        try:
            self._observer.observe(rows, self._decoder)
        except Fault:
            self._left = 0  # the stage that decodes the record will report it
        plain = set()
        for path, seen in _by_path(Profile.from_report(self._observer.report()), ""):
            if path in self._paths and seen.times("feature") and seen.lengths:
                is_list = not seen.lengths.least == seen.lengths.most == 1
                self.lists[path] = is_list or self.lists.get(path, False)
            elif seen.count > seen.times("null"):
                plain.add(path)
        return not self._left or all(self.lists.get(path, path in plain) for path in self._paths)


def _by_path(profile: Profile, path: str) -> Iterator[tuple[str, Profile]]:
    """The items of a list have the path of the list."""
    yield path or BARE_NAME, profile
    if profile.item:
        yield from _by_path(profile.item, path or BARE_NAME)
    for name, field in profile.fields.items():
        yield from _by_path(field, join_path(path, name))
