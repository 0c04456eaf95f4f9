"""`batch --bucket-by`: batches of similar length, as tf.data's bucket_by_sequence_length."""

from collections.abc import Sequence
from itertools import pairwise

from dscli import kernel
from dscli.kernel import from_python
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.nodes.watch import with_peek
from dscli.operations.lists.transpose import transposed
from dscli.operations.lists.windows import Windows, collect
from dscli.runtime.errors import TypeConflictError, UsageError, require_positive
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import UNSETTLED


def bucket(
    stream: Stream, by: str, boundaries: Sequence[int], sizes: Sequence[int], drop_remainder: bool
) -> Stream:
    require_positive("--size", *sizes)
    require_positive("--boundaries", *boundaries)
    if not boundaries:
        raise UsageError("--bucket-by needs --boundaries")
    if any(first >= second for first, second in pairwise(boundaries)):
        raise UsageError("--boundaries must ascend, as in 8,32")
    buckets = len(boundaries) + 1
    if len(sizes) not in (1, buckets):
        raise UsageError(f"--size needs one number, or {buckets}: one for each bucket")

    keys = kernel.record_key()(from_python(list(range(len(sizes))))).to_list()
    windows = Windows(sizes[0], drop_remainder, dict(zip(keys, sizes, strict=True)))
    key = kernel.bucket_number(by, boundaries).then(kernel.record_key())

    def look(seen: Profile) -> None:
        field = seen.fields.get(by, EMPTY_PROFILE)
        is_single = field.lengths and field.lengths.least == field.lengths.most == 1
        if is_single and field.times("feature") > 1 and field.item and field.item.times("int64"):
            cause = (
                "it is one integer in each of the first Examples, which may be the length or a "
                f"list of one; say which, with --cast '{by}=int64[]' or --cast '{by}=int64[-1]'"
            )
            raise TypeConflictError(cause, field=by)

    checked = with_peek(requiring_fields(stream, [by]), look)
    bundles = collect(checked.values().map(kernel.with_key(key)), windows)
    is_fixed = drop_remainder and len(set(sizes)) == 1 and sizes[0] < 2**32 - 1
    return transposed(bundles, sizes[0] if is_fixed else UNSETTLED)
