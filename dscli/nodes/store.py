"""Lets a costly stream be read again without being made again."""

import threading
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field

from dscli.batch.batches import PAUSE, Batches
from dscli.batch.columns import Batch
from dscli.batch.spool import RowSpool
from dscli.nodes.stream import Node, Stream, Task
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings


@dataclass(eq=False)
class Store(Node):
    """A pass that may be replayed is kept in --tmp, and the next goes on from it.

    It needs every field, since a later pass may want others than the first.
    """

    kept: "dict[int, Recording]" = field(default_factory=dict)

    def execute(self, task: Task) -> Batches:
        stream, recording = self.inputs[0], self.kept.get(task.epoch)
        if not task.replay and (not recording or recording.readers):
            yield from stream.batches(task)
        elif task.replay:
            if not recording:
                self.forget()
                recording = self.kept[task.epoch] = Recording(stream.batches(task), stream.settings)
            yield from recording.read(keep=True)
        else:
            with closing(self.kept.pop(task.epoch)) as last:
                yield from last.read(keep=False)

    def forget(self) -> None:
        while self.kept:
            if not (recording := self.kept.popitem()[1]).readers:
                recording.close()


def stored(stream: Stream) -> Stream:
    node = Store((stream,), one_to_one=True)
    return stream.derive(node, recordings=(*stream.recordings, node.forget))


def rest_of(stream: Stream, batches: Iterable[Batch]) -> Stream:
    """What is left of a pass over the stream. It can be read once."""
    return stream.with_source(lambda task: (batch for batch in batches))


class Recording:
    """Batches that are drawn once, and can be read any number of times."""

    def __init__(self, batches: Batches, settings: Settings) -> None:
        self.readers = 0
        self._rest = batches
        self._spool = RowSpool(settings)
        self._runs: list[range] = []
        self._error: Exception | None = None
        self._lock = threading.Lock()

    def read(self, keep: bool) -> Batches:
        self.readers += 1
        try:
            done = 0
            while True:
                with self._lock:
                    if done < len(self._runs):
                        rows = next(self._spool.read(self._runs[done]))
                    elif self._error:
                        raise self._error
                    else:
                        try:
                            rows = next(self._rest)
                            if rows and keep:
                                self._runs.append(self._spool.append_run([rows]))
                        except StopIteration:
                            return
                        except Exception as error:
                            self._error = error
                            raise
                        except BaseException:  # the rest is gone, and must not pass for an end
                            self._error = UsageError("this was interrupted; make the dataset anew")
                            raise
                done += bool(rows)
                yield rows or PAUSE
        finally:
            self.readers -= 1

    def close(self) -> None:
        self._rest.close()
        self._spool.close()
