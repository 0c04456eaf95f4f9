"""A dataset for every operation and argument, since a Loader's state hashes their names.

Version 0.2.0 (commit 5b0bd74) made their stored states with:

    cd tests && python -m support.loader_states > data/formats/loader-states.json

Add to that file, and never change what it has.
"""

import hashlib
import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np

import dscli

from support.stored_forms import exact
from support.wire import write_examples

DATA = Path(__file__).resolve().parents[1] / "data" / "formats"
SAMPLES = Path(__file__).resolve().parents[2] / "sample_data"
DATASETS = [
    "a",
    "read(['a.jsonl', 'b.jsonl'], Config(interleave_cycle_length=2, interleave_block_length=3))",
    "read(['a.jsonl', 'b.jsonl'], Config(order='tfds', add_tfds_id=True))",
    "read(['a.jsonl', 'b.jsonl'], Config(shuffle_files=True, shuffle_seed=3), repeat=2)",
    "read('a.jsonl', Config(shuffle_reshuffle_each_iteration=False, repeat_filenames=True))[:30]",
    "read(['a.jsonl', 'b.jsonl'], Config(input_context=(1, 2)), allow_missing=True)",
    "read('a.jsonl', format='jsonl', fields='id,n', cast={'id': 'int16'}, fill={'n': 0})",
    "read('a.jsonl', Config(enable_ordering_guard=False), ordered=True)",
    "read(['a.jsonl', 'c.jsonl'], union=True)",
    "read('parts', split='train', even_split=(0, 2), even_split_drop_remainder=True)",
    "read('t.csv', delimiter=';', skip_rows=1)",
    "read('t.tfrecord', scalars=True, decode={'raw': 'uint8[2]'})",
    "read({'x': 'x.npy', 'y': 'x.npy'}, union=True)",
    "read('photos', format='files', label_from_folder=True).select('label')",
    "dscli.from_records([{'id': n} for n in range(9)])",
    "dscli.repair('t.tfrecord')",
    "a.concat(b)",
    "a.concat(c, union=True)",
    "a.zip(c, shortest=True)",
    "read('x.npy').zip(read('x.npy'), stack=-1)",
    "a.mix(b)",
    "a.mix(c, weights=[3, 1], seed=5, stop_on_empty=True, union=True)",
    "a.mix(b, count=50).shuffle()",
    "a.join(c, {'id': 'key'}, how='inner')",
    "a.join(b.select('kind'), 'kind', many=True)",
    "a.join(b.take(1), 'text', how='anti', ngrams=3)",
    "a.select('id').batch(3, drop_remainder=True)",
    "a.select('tokens').batch(2, pad=True, pad_value=7, pad_to={'tokens': 2}, truncate=True)",
    "a.select('tokens').batch([2, 3], bucket_by='tokens', boundaries=[3], pad=True)",
    "a.group('kind')",
    "a.group('kind', window=2, drop_remainder=True, pad_to={'tokens': 2}, truncate=True)",
    "a.select('kind,tokens').group('kind', pad_value={'tokens': 9})",
    "a.unbatch()",
    "a.select(set={'pair': '[id, 1]'}).unbatch(keep='tokens')",
    "a.select('tokens').batch(2, pad=True).unbatch(unpad=True)",
    "a.select(['k', 'twice'], rename={'kind': 'k'}, set={'twice': 'id * 2'})",
    "a.select(drop='text')",
    "a.map(lambda record: record)",
    "read('a.jsonl', cast={'id': 'int8'}).map(lambda record: record, processes=2, keep_types='id')",
    "a.encode('stats.json', ids='kind', standardize='id', unknown=9, axis='none')",
    "a.select('text').tokenize('tokenizer.json')",
    "a.tokenize('tokenizer.json', field='kind', into='ids', keep_text=True, dtype='uint16')",
    "a.tokenize('tokenizer.json', into='ids', special_tokens=False, bos=0, eos=1)",
    "a.tokenize('tokenizer.json', into='ids', parse_special_tokens=True)",
    "a.tokenize('tokenizer.json', into='ids', split_special_tokens=True)",
    "a.pack(8)",
    "a.pack(3, window=5, too_long='drop', pad_value=9, segments=False)",
    "a.select(rename={'tokens': 't'}).pack(5, field='t', method='concat', drop_remainder=True)",
    "read('photos').resize(4).select('label')",
    "read('photos').resize((4, 6), output_type='jpeg', quality=50, skip_bad=True).select('label')",
    "read('photos').select(rename={'image': 'i'}).resize(4, field='i').select('label')",
    "a.take(9, skip=2, step=2)",
    "a.head()",
    "a.head(7)",
    "a.filter('id % 3', 'id > 1')",
    "a.sample(fraction=0.7, seed=2)",
    "a.sample(count=8, stratify='kind')",
    "a.dedup()",
    "a.dedup('tokens')",
    "a.dedup(near='text', threshold=0.7)",
    "a.repeat(2)",
    "a.repeat().take(30)",
    "a.shuffle(seed=4)",
    "a.shuffle(buffer=5)",
    "a.sort()",
    "a.sort('kind', reverse=True)",
    "a.split({'x': 3, 'y': 1}, seed=6, stratify='kind')['x']",
    "a.split('x=1,y=2', by='id')['y']",
    "a.split('x=1,y=2', consecutive=True)['y']",
]


def write_inputs():
    """Into the current folder. No library chooses their bytes, which a state covers."""

    def record(n):
        text = " ".join(f"w{n % 11 * at}" for at in range(1, 9))
        tokens = list(range(n % 5, 2 * (n % 5) + 1))
        return {"id": n, "kind": "abcde"[n % 5], "n": n or None, "text": text, "tokens": tokens}

    tables = {
        "a.jsonl": map(record, range(24)),
        "b.jsonl": map(record, range(24, 40)),
        "c.jsonl": ({"key": 2 * n} for n in range(12)),
        "parts/train.jsonl": map(record, range(13)),
        "parts/test.jsonl": map(record, range(2)),
    }
    Path("parts").mkdir()
    for name, records in tables.items():
        Path(name).write_text("".join(json.dumps(each) + "\n" for each in records))
    Path("t.csv").write_text("title\nx;y\n" + "".join(f"{n};a\n" for n in range(8)))
    write_examples(Path("t.tfrecord"), [{"id": [n], "raw": [bytes([n, 1])]} for n in range(8)])
    np.save("x.npy", np.arange(16, dtype="<i4").reshape(8, 2))
    shutil.copytree(SAMPLES / "photos", "photos")
    shutil.copy(SAMPLES / "tokenizer.json", "tokenizer.json")
    shutil.copy(DATA / "statistics-v1.json", "stats.json")


def loader_of(text):
    names = {name: dscli.read(f"{name}.jsonl") for name in "abc"}
    dataset = eval(text, {"dscli": dscli, "read": dscli.read, "Config": dscli.ReadConfig, **names})
    return dscli.Loader(dataset, 2, seed=9, cache="cache")


def digest(batch):
    return hashlib.sha256(repr(exact(batch)).encode()).hexdigest()[:12]


def _stored(text):
    loader = loader_of(text)
    loader.seek(3)
    state = loader.state_dict()
    earlier = {**state, "format_version": 1, "data": loader._source.fingerprint}
    return {"version 1": earlier, "version 2": state, "batch": digest(next(iter(loader)))}


if __name__ == "__main__":
    warnings.simplefilter("ignore", dscli.DscliWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        lines = [f"{json.dumps(text)}: {json.dumps(_stored(text))}" for text in DATASETS]
    print("{", ",\n".join(lines), "}", sep="\n")
