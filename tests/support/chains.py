"""Seeded chains of operations, as Python text, and the tables that they read.

A chain depends on its seed alone. tests/data/chains.txt holds what each gave in version 0.2.0, so a
change to anything here needs that file made again, with that version on the path.
"""

import hashlib
import json
import random
import tempfile
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import dscli

COUNT = 500
FORMS = "jsonl", "parquet"
TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
LENGTHS = [640, 7, 330]
GROUP = 320  # a smaller row group would be packed into rows at once
FLAT = ["id", "label", "score", "kind", "text"]
FIELDS = {"flat": FLAT, "nested": [*FLAT, "tokens", "meta"]}
_LINE = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def write_tables(folder):
    """The same records under jsonl/ and parquet/. `score` and `kind` hold nulls."""
    draw = random.Random(0)
    families = [[f"w{draw.randrange(999)}" for _ in range(14)] for _ in range(400)]

    def record(n):
        words = draw.choice(families)
        if draw.random() < 0.6:
            words[draw.choice([0, -1])] = f"é{draw.randrange(99)}"
        return {
            "id": n,
            "label": 0 if draw.random() < 0.4 else draw.randrange(30),
            "score": None if draw.random() < 0.1 else draw.randrange(-200, 200) / 4 + 0.125,
            "kind": draw.choice(["a", "b", "ç", "", None]),
            "text": " ".join(words),
            "tokens": [draw.randrange(99) for _ in range(draw.choice([0, 1, 2, 3, 5, 11]))],
            "meta": {"rank": draw.randrange(9), "tag": draw.choice(["x", "y", None])},
        }

    ids = iter(range(sum(LENGTHS)))
    files = [[record(next(ids)) for _ in range(length)] for length in LENGTHS]
    for table, names in FIELDS.items():
        for form in FORMS:
            (folder / form / table).mkdir(parents=True)
        schema = pa.Table.from_pylist(files[0]).select(names).schema
        for at, records in enumerate(files):
            columns = pa.Table.from_pylist(records, schema)
            pq.write_table(columns, folder / f"parquet/{table}/{at}.parquet", row_group_size=GROUP)
            lines = (_LINE.encode(each) + "\n" for each in columns.to_pylist())
            (folder / f"jsonl/{table}/{at}.jsonl").write_text("".join(lines), "utf-8")
    return folder


class Chain:
    """A read, steps that keep its fields, at times one that does not, and steps that need none."""

    def __init__(self, seed):
        self.seed, self._rng = seed, random.Random(seed)
        rng = self._rng
        self.table = rng.choice(list(FIELDS))
        self.memory = rng.choice([1 << 30, 1 << 30, 200_000, 20_000])
        self.threads = rng.choice([1, 2, 3])
        steps = [rng.choice(self._keeping() + self._blind()) for _ in range(rng.randrange(4))]
        if rng.random() < 0.06:
            steps.append(rng.choice(self._failing()))
        elif rng.random() < 0.5 or not steps:
            steps.append(rng.choice(self._reshaping()))
            steps += [rng.choice(self._blind()) for _ in range(rng.choice([0, 0, 1, 2]))]
        if rng.random() < 0.04:  # first, since many epochs of a long chain would be slow
            steps.insert(0, rng.choice(["", "shuffle()."]) + "repeat().take(2100)")
        self.text = ".".join([self._read(), *steps])

    def __repr__(self):
        return f"{self.seed}: {self.text}, memory={self.memory}, threads={self.threads}"

    def dataset(self, folder, **settings):
        """Of the tables in jsonl/ or parquet/."""
        settings = dscli.Settings(memory=self.memory, threads=self.threads, **settings)

        def read(table, fields=(), fill=None, repeat=1, **config):
            options = {"fields": fields, "fill": fill, "repeat": repeat, "settings": settings}
            return dscli.read(folder / table, dscli.ReadConfig(**config), **options)

        return eval(self.text, {"read": read, "TOKENIZER": TOKENIZER, **_functions()})

    def _read(self):
        rng = self._rng
        cycle = f"interleave_cycle_length={rng.choice([2, 3])}"
        options = [
            cycle,
            f"{cycle}, interleave_block_length={rng.choice([1, 300])}",
            f"shuffle_files=True, shuffle_seed={rng.randrange(9)}",
            f"shuffle_files=True, repeat=2, {cycle}",
            "order='tfds'",
            "experimental_interleave_sort_fn='reverse'",
            "input_context=(0, 2)",
            "fill={'score': 0.5, 'kind': 'none'}",
            f"fields={FIELDS[self.table]}",
        ]
        return f"read('{self.table}'{', ' + rng.choice(options) if rng.random() < 0.5 else ''})"

    def _other(self):
        step = self._rng.choice(["", "", ".filter('id % 3')", ".shuffle(seed=7)", ".take(300)"])
        return self._read() + step

    def _key(self):
        keys = ["id", "label", "score", "kind", "text", "kind,label", "label,score"]
        return repr(self._rng.choice(keys + ["meta/rank", "tokens"] * (self.table == "nested")))

    def _test(self):
        rng = self._rng
        low = rng.randrange(900)
        tests = [
            "id % 3",
            f"id >= {low}",
            f"{low // 2} <= id < {low + 50}",
            f"id < {low + 20} and label != 0",
            f"label == {rng.randrange(3)} or id > {low}",
            "label in [0, 3, 4]",
            "kind == 'a'",
            "kind != 'b'",
            "score is None",
            "score is not None and score > -20",
            "text > 'w3'",
            "len(text) % 2",
        ]
        nested = ["len(tokens) > 1", "meta.rank < 6", "meta.tag is not None", "sum(tokens) % 2"]
        return repr(rng.choice(tests + nested * 2 * (self.table == "nested")))

    def _blind(self):
        """Steps that suit any records."""
        rng = self._rng
        seed, size = rng.randrange(-3, 99), rng.choice([1, 40, 300, 500, 700, 5000])
        dealing = rng.choice([f"seed={seed}", "consecutive=True"])
        return [
            f"take({size})",
            f"take({size}, skip={rng.choice([1, 9, 330])}, step={rng.randint(1, 3)})",
            f"sample(fraction={rng.choice([0.3, 0.9])}, seed={seed})",
            f"sample(count={size}, seed={seed})",
            f"shuffle(seed={seed})",
            f"shuffle(seed={seed})",
            f"shuffle(seed={seed}{rng.choice(['', f', buffer={size}'])})",
            "repeat(2)",
            "dedup()",
            f"split('a=3,b=2', {dealing})['{rng.choice('ab')}']",
        ]

    def _keeping(self):
        """Steps that give records with the fields that they got."""
        rng, key, other, fields = self._rng, self._key, self._other, FIELDS[self.table]
        seed, size = rng.randrange(99), rng.choice([2, 7, 300])
        kept = f"select({fields})"
        texts = f"{other()}.select(['id', 'text']).dedup('id')"
        return [
            *(f"filter({self._test()})" for _ in range(4)),
            "select(set={'label': '(label + id) % 7'})",
            f"select(rename={{'id': 'n'}}, set={{'id': 'n // 2'}}).{kept}",
            f"sample(count=400, stratify='label', seed={seed})",
            f"dedup({key()})",
            f"dedup({key()})",
            f"dedup(near='text', threshold={rng.choice([0.6, 0.8])})",
            f"sort({key()})",
            f"sort({key()}, reverse=True)",
            f"split('a=3,b=1', seed={seed}, {rng.choice(['by', 'stratify'])}='label')['a']",
            f"batch({size}).unbatch()",
            f"group('label').unbatch().{kept}",
            f"concat({other()})",
            f"mix({other()}, seed={seed})",
            f"mix({other()}, weights=[3, 1], seed={seed}, stop_on_empty=True)",
            f"mix(read('{self.table}').take(90), weights=[1, 2], seed={seed}, count=600)",
            f"select(drop='text').zip({other()}.select('text'), shortest=True).{kept}",
            f"select(drop='text').join({texts}, 'id', how='inner').{kept}",
            f"join({other()}.filter('id % 5 == 1'), 'id', how='{rng.choice(['semi', 'anti'])}')",
            rng.choice(["map(relabel)", "map(relabel)", "map(twice_or_never)", "filter(is_even)"]),
        ]

    def _reshaping(self):
        rng, nested = self._rng, self.table == "nested"
        size, method = rng.choice([3, 16, 300]), rng.choice(["best-fit", "concat"])
        lists = "" if nested else "select(set={'tokens': '[id, label, 1]'})."
        names = "read('nested').select(['label', 'meta', 'tokens']).dedup('label')"
        right = f"{names}.select(rename={{'meta': 'm', 'tokens': 't'}})"
        pairs = "read('flat').take(60).select(['label', 'n'], rename={'id': 'n'})"
        return [
            f"select({rng.sample(FIELDS[self.table], rng.randint(1, 3))})",
            "select(drop='text', rename={'kind': 'k'}, set={'half': 'id / 2'})",
            f"batch({size}, drop_remainder={rng.random() < 0.5})",
            f"{lists}select(['id', 'tokens']).batch({size}, pad=True)",
            f"{lists}select(['id', 'tokens']).batch(8, bucket_by='tokens', boundaries=[2, 4])",
            f"group({rng.choice(['label', 'kind', 'kind,label'])!r})",
            f"group('label', window={size})",
            f"{lists}select(['id', 'tokens']).unbatch()",
            f"{lists}select('tokens').pack(16, method='{method}')",
            "tokenize(TOKENIZER, into='ids')",
            f"join({right}, 'label')",
            f"take(400).join({pairs}, 'label', how='inner', many=True)",
            f"zip({self._other()}.select('n', rename={{'id': 'n'}}), shortest=True)",
            f"select(['id', 'label']).map(totals, batch_size={size})",
        ]

    def _failing(self):
        """These come last, since a cluster meets faults that a later `take` spares one machine."""
        return [
            f"filter('1 / (label - {self._rng.randrange(9)}) > 0')",
            "filter('score > 0')",
            "filter('id > 700 and text > 5')",
            "select(set={'x': 'id // label'})",
            "sort('lable')",
            "join(read('flat').take(500).select('id'), 'id')",
            "join(read('flat').select(['label', 'n'], rename={'id': 'n'}), 'label')",
            "zip(read('flat').take(11).select('n', rename={'id': 'n'}))",
        ]


def _functions():
    """Local ones, which cloudpickle sends whole to workers that cannot import this file."""

    def relabel(record):
        return {**record, "label": int(record["id"]) % 5}

    def twice_or_never(record):
        yield from [record] * (int(record["id"]) % 3)

    def is_even(record):
        return record["id"] % 2 == 0

    def totals(batch):
        return {"sum": [int(batch["id"].sum()), int(batch["label"].sum())]}

    return dict(locals())


def attempt(action):
    """What it gives, or the error that it raises."""
    try:
        return action()
    except dscli.DscliError as error:
        return error


def written(chain, folder, output, **settings):
    def write():
        chain.dataset(folder, **settings).write(output, force=True)
        return Path(output).read_bytes()

    return attempt(write)


def digest(folder, outcome):
    """Of the JSONL that a chain gave, or of its error, with the place."""
    if isinstance(outcome, bytes):
        return f"{len(outcome.splitlines())}:{hashlib.sha256(outcome).hexdigest()[:10]}"
    message = str(outcome).replace(str(folder), "").encode()
    return f"{type(outcome).__name__}:{hashlib.sha256(message).hexdigest()[:10]}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", dscli.DscliWarning)
    print("# A seed, then the count or error and the digest from JSONL, and from Parquet. Made by")
    print("# 0.2.0 (commit 5b0bd74): cd tests && python -m support.chains > data/chains.txt")
    with tempfile.TemporaryDirectory() as name:
        tables = write_tables(Path(name))
        for chain in map(Chain, range(COUNT)):
            outcomes = (written(chain, tables / form, tables / "out.jsonl") for form in FORMS)
            print(chain.seed, *(digest(tables, each) for each in outcomes))
