"""A process of `map` or `filter`. It answers its order, and each portion until an empty one."""

import functools
import importlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Queue, SimpleQueue
from typing import Any

from dscli.kernel import Fault, Rows, unpack_rows
from dscli.operations.map.calls import Caller, summary
from dscli.runtime.errors import UsageError

Message = tuple[str, Any]


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    pipe = Connection(int(sys.argv[1]))
    os.set_inheritable(pipe.fileno(), False)
    sys.argv = ["dscli map"]
    received: SimpleQueue[bytes] = SimpleQueue()
    answers: Queue[Message] = Queue(4)

    def receive() -> None:
        with suppress(EOFError, OSError):
            while True:
                received.put(pipe.recv_bytes())
        os._exit(0)

    def send() -> None:
        with suppress(OSError):
            while True:
                pipe.send(answers.get())

    # The function works on while rows arrive, and while results wait for their turn.
    for work in (receive, send):
        threading.Thread(target=work, daemon=True).start()
    for message in _answers(iter(received.get, b"")):
        answers.put(message)


def _answers(received: Iterator[bytes]) -> Iterator[Message]:
    caller = None
    try:
        ordered: Caller = pickle.loads(next(received))  # from the parent, never from data
        ordered.load()
        caller = ordered
        yield "done", 0.0
        for portion in received:
            started = time.monotonic()
            for each in caller.outcomes(unpack_rows(portion)):
                yield ("rows", bytes(each.packed())) if isinstance(each, Rows) else ("other", each)
            yield "done", time.monotonic() - started
        return
    except Fault as fault:
        yield "fault", (fault.code, fault.message, fault.field, fault.origin)
    except (Exception, SystemExit) as error:
        if isinstance(error, UsageError) and not caller:
            yield "usage", str(error)
        else:
            yield "raised", (caller.position if caller else 0, *_described(error))
    for _ in received:  # the answer must be read before this process ends
        pass


def _described(error: BaseException) -> tuple[str, str]:
    """In one line, and as a traceback of the user's own frames."""
    report = traceback.TracebackException.from_exception(error)
    ours = (os.path.dirname(__file__), "<frozen importlib", importlib.__file__, functools.__file__)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    has_place = report.stack or isinstance(error, SyntaxError)
    return summary(error), "".join(report.format()) if has_place else ""
