"""Joins the profiles of consecutive partitions into the one that a single pass would have made."""

import math

from dscli.schema.profile import EMPTY_PROFILE, Extent, Profile


def joined_profile(first: Profile, later: Profile) -> Profile:
    observations = dict(first.observations)
    for kind, observation in later.observations.items():
        observations[kind] = observations.get(kind, observation)._replace(
            times=first.times(kind) + observation.times
        )
    fields = dict(first.fields)
    for name, field in later.fields.items():
        fields[name] = joined_profile(fields.get(name, EMPTY_PROFILE), field)
    bounds = [n for each in (first, later) for n in (each.least, each.most) if n is not None]
    items = first.item and later.item and joined_profile(first.item, later.item)
    return Profile(
        count=first.count + later.count,
        observations=observations,
        lengths=_joined_extent(first.lengths, later.lengths),
        text_bytes=_joined_extent(first.text_bytes, later.text_bytes),
        most_characters=max(first.most_characters, later.most_characters),
        least=min(bounds, default=None),
        most=max(bounds, default=None),
        total=first.total + later.total,
        item=items or first.item or later.item,
        fields=fields,
        infinities=first.infinities + later.infinities,
        squares=_joined_squares(first, later),
    )


def _joined_squares(first: Profile, later: Profile) -> float:
    """By Chan's formula. It needs the means, and a total counts bools too."""
    one, other = first.finite, later.finite
    if not (one and other):
        return first.squares if one else later.squares
    if first.times("bool") or later.times("bool"):
        return math.nan
    gap = first.total / one - later.total / other
    return first.squares + later.squares + gap * gap * one * other / (one + other)


def _joined_extent(first: Extent | None, later: Extent | None) -> Extent | None:
    if not (first and later):
        return first or later
    low = later if later.least < first.least else first
    high = later if later.most > first.most else first
    return Extent(low.least, high.most, first.total + later.total, low.least_at, high.most_at)
