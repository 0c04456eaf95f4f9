"""`tokenize --chat` against chat_peer.py, which needs the judges' transformers."""

from pathlib import Path

DATA, TOKENIZER = "corpus/chats.parquet", "HuggingFaceTB/SmolLM2-135M-Instruct"
PEER = Path(__file__).with_name("chat_peer.py").resolve()
FLOOR = 2


def rows(bench):
    yield "Job", "datasets", "dscli", "Ratio", "Floor", "Memory", "With three times the input"

    def once(times=1):
        job = f"tokenize {f'{DATA} ' * times} --chat messages --tokenizer {TOKENIZER}"
        return bench.once(f"exec dscli {job} -q -o OUT/out.parquet")

    ours = min(once() for _ in range(bench.options.peer_runs))
    count = bench.result("")
    peer = f"{bench.options.judges_python} {PEER} {DATA} {TOKENIZER} OUT/cache 2>/dev/null"
    seconds, theirs = map(float, bench.once(peer).printed.split())
    assert count == theirs, f"the sides disagree: {count} and {theirs}"
    ratio = seconds / ours.seconds
    yield (
        f"`tokenize --chat`, {count:,} chats",
        f"{seconds:.1f} s",
        f"{ours.seconds:.1f} s",
        f"{ratio:.1f}x" + " (short)" * (ratio < FLOOR),
        f"{FLOOR}x",
        f"{ours.mebibytes:.0f} MiB",
        f"{once(3).mebibytes:.0f} MiB",
    )
