"""Joins the profiles of consecutive shares into the one that a single pass would have made."""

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
    return Profile(
        count=first.count + later.count,
        observations=observations,
        lengths=_joined_extent(first.lengths, later.lengths),
        text_bytes=_joined_extent(first.text_bytes, later.text_bytes),
        most_characters=max(first.most_characters, later.most_characters),
        least=min(
            (bound for bound in (first.least, later.least) if bound is not None), default=None
        ),
        most=max((bound for bound in (first.most, later.most) if bound is not None), default=None),
        total=first.total + later.total,
        item=joined_profile(first.item, later.item)
        if first.item and later.item
        else first.item or later.item,
        fields=fields,
    )


def _joined_extent(first: Extent | None, later: Extent | None) -> Extent | None:
    if not (first and later):
        return first or later
    low = later if later.least < first.least else first
    high = later if later.most > first.most else first
    return Extent(low.least, high.most, first.total + later.total, low.least_at, high.most_at)
