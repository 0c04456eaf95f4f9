"""What keeping accounts and a checkpoint add to a first run."""

JOB = "filter DATA --where 'score > 0.5' then tokenize --tokenizer prep/tokenizer.json"
DATA = "corpus/web.parquet"
OPTIONS = {"": 0, "--run-report OUT/report.json": 0.05, "--checkpoint OUT/work": 0.25}
"""Each with the most that it may add."""


def rows(bench):
    yield "Option", "Time", "Added", "At most", "Memory", "With four times the input"

    def once(option, times=1):
        job = JOB.replace("DATA", f"{DATA} " * times)
        return bench.once(f"exec dscli {job} -q -o OUT/out.parquet {option}")

    turns = [[once(option) for option in OPTIONS] for _ in range(bench.options.runs)]
    best = [min(runs) for runs in zip(*turns, strict=True)]
    for (option, most), run in zip(OPTIONS.items(), best, strict=True):
        added = run.seconds / best[0].seconds - 1
        yield (
            f"`{option.partition(' ')[0]}`" if option else "None",
            f"{run.seconds:.2f} s",
            f"{added:.0%}" + " (over)" * (added > most) if option else "",
            f"{most:.0%}" if option else "",
            f"{run.mebibytes:.0f} MiB",
            f"{once(option, 4).mebibytes:.0f} MiB",
        )
