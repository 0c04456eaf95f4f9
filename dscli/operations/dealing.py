"""Deals rows that come sorted by class into the parts of a split."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows
from dscli.runtime.settings import Settings


def dealt_by_class(
    numbered: Iterable[Rows],
    dealer_for: Callable[[Mapping[int, int]], kernel.PartAssigner],
    settings: Settings,
) -> Batches:
    """Keyed by position. `dealer_for` gets the number of classes of each size."""
    classes = kernel.SortedClasses()
    with closing(RowSpool(settings)) as members, closing(RowSpool(settings)) as sizes:
        for rows in numbered:
            members.append(rows)
            sizes.append(classes.add(rows))
        sizes.append(classes.finish())
        dealer, upcoming = dealer_for(classes.histogram()), sizes.read()
        for rows in members.read():
            while dealer.sizes_ahead < len(rows) and (more := next(upcoming, None)):
                dealer.expect_sizes(more)
            yield dealer.assign_sorted(rows)
