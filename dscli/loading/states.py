"""How a Loader's state knows its data. What a released version computes may never change."""

from collections.abc import Mapping
from typing import Any

from dscli.loading.access import access_of
from dscli.loading.digests import fingerprint_of
from dscli.loading.source import IndexedSource
from dscli.plan.digests import arguments_of, digest
from dscli.plan.plan import Plan

STATE_VERSION = 2
_RECOUNTED = ("mix", "dedup", "join", "split", "pack")
"""These gave wrong records when states had version 1, so such a state's count may be wrong too."""


def data_digest(plan: Plan, source: IndexedSource) -> str:
    """Of the plan without its paths, and of what its files hold."""
    steps = [[*arguments_of(each.operation), len(each.inputs)] for each in plan.walk()]
    return digest([steps, source.content_digests()])


def with_order(data: str, order: Mapping[str, Any]) -> str:
    """The digest covers a state's further keys, so a dscli that does not know one refuses it."""
    return digest([data, order]) if order else data


def is_of_version_1(
    state: Mapping[str, Any], plan: Plan, source: IndexedSource, records: int
) -> bool:
    """Its digest has the plan, the count, and only the size and the start of each file."""
    if (state["data"], state["records"]) == (source.fingerprint, records):
        return True
    may_differ = any(each.operation.name in _RECOUNTED for each in plan.walk())
    if source.stream.live or (state["records"] != records and not may_differ):
        return False
    return bool(state["data"] == fingerprint_of(state["records"], access_of(plan).contents()))
