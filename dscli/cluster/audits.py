"""`count`: workers read, and the client adds up what they found."""

from collections import Counter

from dscli.auditing.count import Count
from dscli.cluster.session import Session, count_by_file


def count(session: Session) -> Count:
    by_position: Counter[int] = Counter()
    for counts in session.over_shares(
        "count", count_by_file, session.last_leg, session.last_shares()
    ):
        by_position.update(counts)
    files = [
        (file.path, by_position[position]) for position, file in enumerate(session.chain.files, 1)
    ]
    return Count(by_position.total(), files, [records for _, records in files])
