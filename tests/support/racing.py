"""Lets another writer in at the worst moment."""

from dscli.storage import commit


def before_commit(monkeypatch, other):
    """Runs `other` once the next write has made its early checks and staged its files."""
    real = commit.Commit.holding

    def holding(self, folders):
        monkeypatch.setattr(commit.Commit, "holding", real)
        other()
        return real(self, folders)

    monkeypatch.setattr(commit.Commit, "holding", holding)
