"""A read that goes on after damage."""

from dataclasses import dataclass

from dscli.formats.damage import OnDamage
from dscli.nodes.stream import Stream
from dscli.operations.base import Scope
from dscli.operations.read import Read
from dscli.reading.locate import locate
from dscli.reading.repair import repaired
from dscli.runtime.errors import UsageError


@dataclass(frozen=True)
class Repair(Read):
    on_damage: OnDamage | None = None

    scope = Scope.STREAM
    obstacle = "repair, which finds each sound record from the one before"

    def build(self, *before: Stream, **unused: object) -> Stream:
        self.require_plain("repair")
        files = [each.file for each in locate(self.paths, self.options, self.settings)]
        if len(files) != 1:
            raise UsageError(
                f"repair takes one file, not {len(files)}; check names the damaged ones"
            )
        if files[0].name or files[0].member:
            raise UsageError("repair takes a whole file, without NAME= or :member")
        return repaired(files[0], self.options, self.settings, self.on_damage)
