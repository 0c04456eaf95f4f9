"""`source[i]` is the i-th record of iteration, whatever the format and the chain."""

import logging
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli.formats.registry import FORMATS
from dscli.loading import cache

from support.stored_forms import exact, write_forms

pytestmark = pytest.mark.filterwarnings("ignore::dscli.DscliWarning")
TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    return write_forms(tmp_path_factory.mktemp("forms"))


def opened(form):
    path, options, _ = form
    return dscli.read(path, **options)


def kinds(batch):
    if isinstance(batch, dict):
        return [(name, kinds(field)) for name, field in batch.items()]
    return (batch.dtype, batch.shape) if isinstance(batch, np.ndarray) else len(batch)


def require_equal(dataset, rng, folder="cache"):
    wanted = list(map(exact, dataset))
    source = dataset.indexed(folder)
    for each in source, pickle.loads(pickle.dumps(source)):
        assert len(each) == len(wanted)
        assert list(map(exact, each)) == wanted
        picks = rng.choices(range(-len(wanted), len(wanted)), k=20) if wanted else []
        assert list(map(exact, each.__getitems__(picks))) == [wanted[at] for at in picks]
        assert [exact(each[at]) for at in picks[:3]] == [wanted[at] for at in picks[:3]]
    if wanted:
        batches = [source.batch(picks[at : at + 2]) for at in range(0, 8, 2)]
        if all(each.operation.name != "map" for each in dataset.plan.walk()):
            assert all(kinds(batch) == kinds(batches[0]) for batch in batches)
    return source


@pytest.mark.mostly_slow(every=2)
@pytest.mark.parametrize("largest_map", [0, cache.LARGEST_MAP])
def test_every_form_is_read_in_place_or_copied_with_a_note(forms, caplog, monkeypatch, largest_map):
    monkeypatch.setattr(cache, "LARGEST_MAP", largest_map)
    caplog.set_level(logging.INFO, "dscli")
    for number, (name, form) in enumerate(forms.items()):
        caplog.clear()
        source = require_equal(opened(form), random.Random(0), f"cache{number}")
        assert caplog.text.count("the cache gets a copy") == (not form[2]), name
        if len(source):
            batch = next(iter(opened(form).batch(5)))
            assert exact(source.batch(range(5))) == exact(batch), name
    met = {file.format for form in forms.values() for file in opened(form)._stream.files}
    assert set(FORMATS) - {name.partition(":")[0] for name in met} <= {"tsv", "arrayrecord"}


def unchanged(record):
    return record


def steps(rng, other):
    seed, size = rng.randrange(9), rng.randrange(1, 30)
    return {
        "take": lambda ds: ds.take(size, skip=seed, step=1 + size % 3),
        "shuffle": lambda ds: ds.shuffle(seed=seed),
        "buffer": lambda ds: ds.shuffle(seed=seed, buffer=size),
        "repeat": lambda ds: ds.repeat(1 + seed % 3),
        "endless": lambda ds: ds.repeat().take(3 * size),
        "endless batch": lambda ds: ds.repeat().batch(2).take(size),
        "filter": lambda ds: ds.filter(f"label != {seed % 3}"),
        "sort": lambda ds: ds.sort("label", reverse=seed > 4),
        "dedup": lambda ds: ds.dedup("label" if seed < 3 else None),
        "sample": lambda ds: ds.sample(fraction=0.6, seed=seed),
        "stratified": lambda ds: ds.sample(count=size, stratify="label", seed=seed),
        "split": lambda ds: ds.split({"a": 2, "b": 1}, seed=seed)["ab"[size % 2]],
        "split by": lambda ds: ds.split({"a": 2, "b": 1}, by="id", seed=seed)["a"],
        "concat": lambda ds: ds.concat(other(), ds, union=True),
        "mix": lambda ds: ds.mix(other(), weights=[1, 2], seed=seed, union=True),
        "mix count": lambda ds: ds.mix(other(), seed=seed, count=5 * size, union=True),
        "zip": lambda ds: ds.zip(
            other().select("id", rename={"id": f"id{rng.random()}"[:9]}), shortest=True
        ),
        "select": lambda ds: ds.select(set={"twice": "label * 2"}),
        "map": lambda ds: ds.map(unchanged),
        "tokenize": lambda ds: ds.tokenize(TOKENIZER, into="ids"),
        "resize": lambda ds: ds.resize((4, 4), output_type="array"),
        "batch": lambda ds: ds.batch(1 + seed % 3),
        "unbatch": lambda ds: ds.batch(3).unbatch(),
        "group": lambda ds: ds.group("label"),
        "pack": lambda ds: ds.pack(8),
        "join": lambda ds: ds.join(other(), "id", how="semi"),
    }


def chain(rng, forms, names, length):
    """Steps that do not suit the records are left out."""
    names.append(rng.choice(list(forms)))
    dataset = opened(forms[names[-1]])
    for _ in range(length):
        name, step = rng.choice(list(steps(rng, lambda: chain(rng, forms, names, 1)).items()))
        try:
            longer = step(dataset)
            list(longer)
        except dscli.DscliError:
            continue
        dataset = longer
        names.append(name)
    return dataset


@pytest.mark.slow
def test_random_chains(forms, seeds, monkeypatch):
    refused = 0
    for seed in seeds(100):
        rng, names = random.Random(seed), []
        monkeypatch.setattr(cache, "LARGEST_MAP", seed % 2 << 24)
        dataset = chain(rng, forms, names, rng.randrange(1, 7))
        try:
            require_equal(dataset, rng)
        except BaseException as error:
            if "map" not in names or "write the dataset first" not in str(error):
                raise AssertionError((seed, names)) from error
            refused += 1
    assert refused < len(seeds(10))


def test_records_from_python_and_from_a_generator():
    rows = [{"x": np.arange(n)} for n in range(9)]
    require_equal(dscli.from_records(rows).shuffle(), random.Random(0))
    source = dscli.from_records(iter(rows)).take(skip=2).indexed("cache")
    assert [len(record["x"]) for record in source] == list(range(2, 9))
    with pytest.raises(dscli.UsageError, match="cannot be pickled"):
        pickle.dumps(source)
