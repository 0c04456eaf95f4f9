"""Exits while daemon threads are at the named place in the kernel. Without one, lists them."""

import mmap
import os
import sys
import threading
import time
from contextlib import suppress

import dscli
from dscli import kernel

TEXT = kernel.rows_from_list([b'{"x":[1,2,3]}'] * 1000)
ZLIB = kernel.Node("struct", children=[kernel.Node("int64", name="x", path="x", encoding="zlib")])
RECORDS = kernel.from_python([{"x": 1}] * 1000)
DEFLATED = kernel.encode_example(ZLIB)(RECORDS)
KEPT = []


def yield_gil(*_):
    time.sleep(0.001)
    return "x"


def raise_fault():
    with suppress(kernel.Fault):
        kernel.parse_json()(kernel.rows_from_list([b"{"]))


def repeatedly(work):
    def start():
        started = threading.Barrier(4)

        def loop():
            work()
            started.wait()
            while True:
                work()

        for _ in range(3):
            threading.Thread(target=loop, daemon=True).start()
        started.wait()

    return start


def stop_early(change, write):
    def start():
        path = write()
        KEPT.append(iter(change(dscli.read(path, settings=dscli.Settings(threads=2)))))
        next(KEPT[0])

    return start


def long_file():
    with open("long.jsonl", "w") as file:
        file.writelines(f'{{"x":{number}}}\n' for number in range(300_000))
    return "long.jsonl"


def quiet_pipe():
    reading, writing = os.pipe()
    os.write(writing, b'{"x":1}\n' * 4000)
    os.dup2(reading, 0)
    return "-"


PLACES = {
    "converting": repeatedly(lambda: kernel.parse_json()(TEXT)),
    "inflating": repeatedly(lambda: kernel.decode_example(ZLIB)(DEFLATED)),
    "deflating": repeatedly(lambda: kernel.encode_example(ZLIB)(RECORDS)),
    "making_an_array": repeatedly(lambda: kernel.to_python(RECORDS, yield_gil)),
    "unpacking": repeatedly(lambda: kernel.from_python([{"x": [object()]}], None, yield_gil)),
    "iterating": repeatedly(lambda: kernel.keep_fields(map(yield_gil, range(9)))),
    "raising": repeatedly(raise_fault),
    "releasing": repeatedly(lambda: kernel.rows_from_fixed(mmap.mmap(-1, 8), 8, 1, 0, 0, 0)),
    "reading": stop_early(lambda records: records, long_file),
    "sorting": stop_early(lambda records: records.sort("x"), long_file),
    "waiting_on_a_pipe": stop_early(lambda records: records, quiet_pipe),
}


class Lingering:
    """Gives the threads time to ask for the GIL once the interpreter is finalising."""

    def __del__(self, sleep=time.sleep):
        sleep(0.1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*PLACES)
    else:
        PLACES[sys.argv[1]]()
        # The threads keep this module's globals alive, but not those of `sys`.
        sys.kept = Lingering(), KEPT.pop() if KEPT else None
