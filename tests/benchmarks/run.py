"""Races dscli against its peers, checks that each side did the whole job, and prints the tables."""

import argparse
import gzip
import json
import os
import platform
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import chats
import long_runs
from jobs import AUGMENTING, CLIFFS, CORPORA, PREPARING, RACES, SCALING, START_UP, STREAMING

HERE = Path(__file__).parent.resolve()
TABLES = {
    "races": ["."],
    "corpora": ["prep", "corpus"],
    "preparing": ["prep"],
    "augmenting": ["prep"],
    "chats": ["prep", "corpus"],
    "long_runs": ["prep", "corpus"],
    "cliffs": [".", "prep", "corpus"],
    "memory": [".", "prep", "corpus"],
    "workers": ["prep", "corpus"],
    "startup": ["."],
}
"""The folders of workloads that each needs."""


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    printed: str


def records_in(path):
    if path.suffix == ".parquet":
        # In a process of its own, since a child's peak memory starts at its parent's.
        code = "import sys, pyarrow.parquet as pq; print(pq.read_metadata(sys.argv[1]).num_rows)"
        return int(subprocess.check_output([sys.executable, "-c", code, path]))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        if path.suffix == ".jsonl":
            return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
        count = 0
        while header := file.read(12):
            size = struct.unpack("<QI", header)[0] + 4
            assert len(file.read(size)) == size, f"{path} is cut short"
            count += 1
        return count


class Bench:
    def __init__(self, options, out):
        self.options = options
        self.out = out
        self.peer = cache(self._peer)

    def once(self, command):
        shutil.rmtree(self.out)
        self.out.mkdir()
        command = command.replace("OUT", str(self.out)).replace("dscli ", f"{self.options.dscli} ")
        start = time.perf_counter()
        process = subprocess.Popen(
            ["bash", "-c", command], cwd=self.options.data, stdout=subprocess.PIPE, text=True
        )
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0, f"failed: {command}"
        return Run(seconds, usage.ru_maxrss / 1024, printed)

    def best(self, command, runs=None):
        return min(self.once(command) for _ in range(runs or self.options.runs))

    def result(self, printed):
        """The number of records that the last run wrote, or else printed."""
        for path in filter(Path.is_file, self.out.glob("out.*")):
            return records_in(path)
        found = json.loads(printed)
        return found["records"] if isinstance(found, dict) else found

    def written(self):
        return sum(path.stat().st_size for path in self.out.glob("out.*"))

    def wants(self, name):
        return any(word in name for word in self.options.only)

    def files(self, data):
        return f"{data}/*" if (self.options.data / data).is_dir() else data

    def _peer(self, job, data, suffix):
        python = (
            os.path.abspath(self.options.tf_python) if job.startswith("tf_") else sys.executable
        )
        command = f"{python} {HERE}/peers.py {job} OUT/out.{suffix} {self.files(data)} 2>/dev/null"
        runs = [self.once(command).printed.split() for _ in range(self.options.peer_runs)]
        return min(float(words[0]) for words in runs), job, self.result(runs[-1][-1])

    def races(self):
        row("Job", "Best peer", "dscli", "Ratio", "Floor", "`cat`", "Memory", header=True)
        for race in (each for each in RACES if self.wants(each.name)):
            command = race.command if "DATA" in race.command else f"{race.command} DATA"
            command = command.replace("DATA", race.data) + f" -o OUT/out.{race.suffix}" * bool(
                race.suffix
            )
            ours = self.best(f"dscli {command}")
            counts = {self.result(ours.printed)}
            peers = [self.peer(job, race.data, race.suffix) for job in race.peers]
            counts |= {count for _, _, count in peers} | {race.records} - {None}
            assert len(counts) == 1, f"{race.name}: the sides disagree: {counts}"
            cat = self.best(
                f"cat {self.files(race.data)} > {'OUT/cat' if race.suffix else '/dev/null'}"
            )
            seconds, job, _ = min(peers)
            row(
                *outcome(race, seconds, job, ours),
                f"{cat.seconds:.2f} s",
                f"{ours.mebibytes:.0f} MiB",
            )

    def corpora(self):
        row("Job", "Best peer", "dscli", "Ratio", "Floor", "Output", "Memory", header=True)
        for race in (each for each in CORPORA if self.wants(each.name)):
            out, is_report = f"OUT/out.{race.suffix}", race.command.startswith("count")
            script = f"{self.options.prep_python} {HERE}/corpus_peers.py"
            lines = {peer: f"{script} {peer}:{race.job} {out}" for peer in ("polars", "duckdb")}
            ending = f"> {out}" if is_report else f"-q -o {out}"
            lines["dscli"] = f"dscli {race.command} {ending}"
            runs, sizes, counts = {side: [] for side in lines}, {}, set()
            for turn in range(self.options.runs):  # in turns, since a machine's speed drifts
                for side, line in lines.items():
                    runs[side].append(self.once(f"exec {line}"))
                    if not turn:
                        sizes[side] = self.written()
                        counts.add(self.result(""))
            assert len(counts) == 1, f"{race.name}: the sides disagree: {counts}"
            ours = min(runs.pop("dscli"))
            peer = min(runs, key=lambda side: min(runs[side]))
            row(
                *outcome(race, min(runs[peer]).seconds, peer, ours),
                "" if is_report else f"{sizes['dscli'] / sizes[peer]:.2f}x",
                f"{ours.mebibytes:.0f} MiB",
            )

    def preparing(self):
        row("Job", "Best peer", "dscli", "Ratio", "Floor", "Memory", header=True)
        python = Path(self.options.dscli).with_name("python")
        for race in (each for each in PREPARING if self.wants(each.name)):
            program = f"{python} {HERE}/" if race.command.startswith("load.py") else "dscli "
            output = f" -q -o OUT/out.{race.suffix}" * bool(race.suffix)
            ours = self.best(f"cd prep && exec {program}{race.command}{output}")
            counts = {self.result(ours.printed), race.records}
            peers = []
            for job in race.peers:
                if job.startswith("load.py"):
                    plain = self.best(f"cd prep && exec {program}{job}")
                    peers.append((plain.seconds, "a plain Loader"))
                    continue
                line = f"{HERE}/prep_peers.py {job} prep OUT/out.{race.suffix} 2>/dev/null"
                for _ in range(self.options.peer_runs):
                    seconds, count = self.once(f"{self.options.prep_python} {line}").printed.split()
                    peers.append((float(seconds), job.partition(":")[0]))
                counts.add(self.result(count))
            assert len(counts - {None}) == 1, f"{race.name}: the sides disagree: {counts}"
            row(*outcome(race, *min(peers), ours), f"{ours.mebibytes:.0f} MiB")

    def augmenting(self):
        row("Job", "Best peer", "dscli", "Ratio", "Floor", "Memory", header=True)
        pythons = {
            "dscli": Path(self.options.dscli).with_name("python"),
            "tf": os.path.abspath(self.options.tf_python),
            "pillow": self.options.prep_python,
        }
        shard, runs = "dscli concat prep/photos -q -o OUT/photos.tfrecord", {}
        for side in [*pythons] * self.options.peer_runs:
            run = self.once(f"{shard} && {pythons[side]} {HERE}/image_peers.py '{side}' prep OUT")
            seconds, count = run.printed.split()
            assert int(count) == AUGMENTING.records, f"{side} gave {count} images"
            runs[side] = min(run := run._replace(seconds=float(seconds)), runs.get(side, run))
        ours, peer = runs.pop("dscli"), min(runs, key=runs.get)
        row(*outcome(AUGMENTING, runs[peer].seconds, peer, ours), f"{ours.mebibytes:.0f} MiB")

    def chats(self):
        table(chats.rows(self))

    def long_runs(self):
        table(long_runs.rows(self))

    def cliffs(self):
        row("Job", "dscli", "Records a second", "Memory", header=True)
        for name, command, read, expected in (each for each in CLIFFS if self.wants(each[0])):
            run = self.best(command, 2)
            assert self.result(run.printed) == expected, name
            row(
                name,
                f"{run.seconds:.2f} s",
                f"{read / run.seconds:,.0f}",
                f"{run.mebibytes:.0f} MiB",
            )

    def memory(self):
        row("Command", "Once", "Ten times", header=True)
        for command, data in STREAMING:
            name = command.replace("DATA", Path(data).name).replace("OUT/", "")
            if self.wants(name):
                lines = [command.replace("DATA", f"{data} " * times) for times in (1, 10)]
                runs = [self.once(f"dscli {line} -q >/dev/null") for line in lines]
                row(f"`{name}`", *(f"{run.mebibytes:.0f} MiB" for run in runs))

    def workers(self):
        row("One worker", "Two workers", "Gain", header=True)
        script = f"{Path(self.options.dscli).with_name('python')} {HERE}/on_workers.py"
        times = {1: [], 2: []}
        for workers in [*times] * self.options.peer_runs:
            run = self.once(f"{script} {workers} dscli {SCALING} -q --tmp OUT")
            times[workers].append(float(run.printed))
        one, two = map(min, times.values())
        row(f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}x")

    def startup(self):
        ours = self.best("dscli count tiny/d.tfrecord-00000-of-10000", 30).seconds
        bare = self.best(f"{Path(self.options.dscli).with_name('python')} -c pass", 30).seconds
        row("`count` of a tiny file", "`python -c pass`", "Ratio", "Aim", header=True)
        ratio = f"{ours / bare:.1f}x" + " (over)" * (ours / bare > START_UP)
        row(f"{ours * 1000:.0f} ms", f"{bare * 1000:.1f} ms", ratio, f"{START_UP}x")


def outcome(race, peer_seconds, peer, ours):
    ratio = peer_seconds / ours.seconds
    return (
        race.name,
        f"{peer_seconds:.2f} s ({peer})",
        f"{ours.seconds:.2f} s",
        f"{ratio:.{2 if ratio < 3 else 1}f}x" + " (short)" * (ratio < race.floor),
        f"{race.floor}x",
    )


def row(*cells, header=False):
    print(
        "\n" * header + f"| {' | '.join(cells)} |" + ("\n" + "|---" * len(cells) + "|") * header,
        flush=True,
    )


def table(rows):
    for at, cells in enumerate(rows):
        row(*cells, header=not at)


def write_workloads(options):
    data, python = options.data, options.prep_python
    scripts = {
        ".": [sys.executable, HERE / "workloads.py", data],
        "prep": [python, HERE / "prep_workloads.py", data / "prep", options.dscli],
        "corpus": [python, HERE / "corpus_workloads.py", data / "corpus", data / "prep"],
    }
    for folder in (each for name in options.tables for each in TABLES[name]):
        if not (data / folder / "done").exists():
            subprocess.run(scripts[folder], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dscli", type=os.path.abspath, required=True)
    parser.add_argument("--tf-python", required=True, help="a Python that has TensorFlow")
    parser.add_argument(
        "--prep-python", type=os.path.abspath, required=True, help="a Python for the other peers"
    )
    parser.add_argument(
        "--judges-python", type=os.path.abspath, required=True, help="one that has transformers"
    )
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "dscli-bench")
    parser.add_argument("--tmpfs", default="/dev/shm", help="where outputs go")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peer-runs", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--only", nargs="+", default=[""], help="rows whose names hold any of these"
    )
    options = parser.parse_args()
    write_workloads(options)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    out = Path(tempfile.mkdtemp(dir=options.tmpfs))
    try:
        bench = Bench(options, out)
        for name in options.tables:
            getattr(bench, name)()
    finally:
        shutil.rmtree(out)


if __name__ == "__main__":
    main()
