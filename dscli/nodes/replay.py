"""Lets a costly stream be read again without being made again."""

import threading
from contextlib import closing

from dscli.batch.batches import PAUSE, Batches
from dscli.batch.spool import RowSpool
from dscli.nodes.stream import Epoch, Stream
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings


def made_once(stream: Stream) -> Stream:
    """A pass that may be replayed is kept in --tmp, and the next goes on from it."""
    kept: dict[int, Recording] = {}

    def source(epoch: Epoch) -> Batches:
        recording = kept.get(epoch.number)
        if epoch.share or (not epoch.replay and (not recording or recording.readers)):
            yield from stream.batches(epoch)
        elif epoch.replay:
            if not recording:
                forget()
                recording = kept[epoch.number] = Recording(stream.batches(epoch), stream.settings)
            yield from recording.read(keep=True)
        else:
            with closing(kept.pop(epoch.number)) as last:
                yield from last.read(keep=False)

    def forget() -> None:
        while kept:
            if not (recording := kept.popitem()[1]).readers:
                recording.close()

    return stream.derive(source, count=stream.count, recordings=(*stream.recordings, forget))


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
