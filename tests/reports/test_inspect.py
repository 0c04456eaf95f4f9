"""The figures of `inspect --json`."""

import io
import json
import math
import random

import numpy as np
import pytest
import soundfile
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import dscli
from dscli.reports.inspect import sampling
from dscli.reports.inspect.blobs import recognise
from dscli.reports.inspect.histogram import histogram
from dscli.schema.field_table import schema_of_table

pytestmark = pytest.mark.usefixtures("no_new_processes")


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def inspected(cli, line, **more):
    return strict_json(cli(f"inspect {line} --json", **more).text)


def test_files_and_fields(cli):
    records = [{"id": i, "name": f"n{i % 3}", "xs": [0.5] * (i % 4 + 1)} for i in range(42)]
    path = cli.tfrecord("d.tfrecord", records)
    found = inspected(cli, "d.tfrecord")
    assert (found["records"], found["sampled"], found["ordered"]) == (42, 42, False)
    size = path.stat().st_size
    file = {"path": "d.tfrecord", "format": "tfrecord", "compression": None, "bytes": size}
    assert found["files"] == [{**file, "records": 42}]
    table = {name: (f["dtype"], f["shape"], f["present"]) for name, f in found["fields"].items()}
    assert table == {
        "id": ("int64", [1], 42),
        "name": ("bytes", [1], 42),
        "xs": ("float32", [-1], 42),
    }
    assert found["fields"]["xs"]["length"] == {"min": 1, "max": 4, "mean": pytest.approx(103 / 42)}
    assert found["fields"]["name"]["sample"]["commonest"][0] == {"value": "n0", "count": 14}


def test_the_default_reads_1000_records_and_all_reads_the_rest(cli):
    cli.jsonl("d.jsonl", [*({"a": 1000 + i} for i in range(3000)), {"a": -5, "late": True}])
    first = inspected(cli, "d.jsonl")
    assert (first["records"], first["sampled"], first["complete"]) == (None, 1000, False)
    assert first["estimated_records"] == 3000
    assert list(first["fields"]) == ["a"] and first["fields"]["a"]["max"] == 1999
    whole = inspected(cli, "d.jsonl --all")
    assert (whole["records"], whole["sampled"], whole["complete"]) == (3001, 3001, True)
    assert (whole["fields"]["a"]["min"], whole["fields"]["a"]["max"]) == (-5, 3999)
    assert whole["fields"]["late"]["present"] == 1


@pytest.mark.parametrize(("count", "records"), [(0, 0), (999, 999), (1000, 1000), (1001, None)])
def test_the_count_is_known_only_if_the_end_was_reached(cli, count, records):
    found = dscli.read(cli.jsonl("d.jsonl", [{"a": 1}] * count)).inspect()
    assert (found.records, found.read) == (records, min(count, 1000))


def test_a_declared_count_needs_no_reading(cli):
    cli.npy("d.npy", np.zeros((5000, 2, 3), np.uint8))
    found = inspected(cli, "d.npy")
    assert (found["records"], found["sampled"]) == (5000, 1000)
    assert (found["fields"]["value"]["dtype"], found["fields"]["value"]["shape"]) == (
        "uint8",
        [2, 3],
    )


def test_an_endless_pipe_is_sampled(cli):
    found = strict_json(cli.shell("""yes '{"a":1}' | dscli inspect --json""").text)
    assert (found["records"], found["sampled"], found["files"][0]["bytes"]) == (None, 1000, None)


def test_an_endless_stream_cannot_be_read_whole(cli):
    cli.jsonl("d.jsonl", [{"a": 1}])
    assert inspected(cli, "d.jsonl --repeat-filenames")["endless"]
    assert "endless" in cli("inspect d.jsonl --repeat-filenames --all", code=2).stderr


def test_damage_is_reported_where_it_is_read(cli):
    path = cli.tfrecord("d.tfrecord", [{"a": 1}] * 1001)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert inspected(cli, "d.tfrecord")["records"] is None
    failed = cli("inspect d.tfrecord --all", code=3)
    assert "record 1000" in failed.stderr and not failed.stdout


def test_huge_records_end_the_reading_early(cli):
    cli.npy("d.npy", np.zeros((70, 1_000_000), np.uint8))
    assert "first 64 records (64 MB is the limit)" in cli("inspect d.npy").text


def test_very_wide_records_end_the_reading_early(cli, monkeypatch):
    monkeypatch.setattr(sampling, "FIRST_FIELD_VALUES", 100)
    found = dscli.read(cli.jsonl("d.jsonl", [dict.fromkeys("abcd", 1)] * 50)).inspect()
    assert found.read == 25 and "first 25 records (they have very many fields)" in found.to_html()


def test_the_sample_is_bounded_in_bytes(cli, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 10_000)
    found = dscli.read(cli.npy("d.npy", np.zeros((500, 1000), np.uint8))).inspect(all=True)
    assert (found.read, len(found.sample.drawn)) == (500, 10)


def test_all_samples_the_whole_stream_evenly_and_the_same_way_each_time(cli):
    cli.jsonl("d.jsonl", ({"at": i, "turn": i % 4} for i in range(120_000)))
    found = inspected(cli, "d.jsonl --all")
    assert found == inspected(cli, "d.jsonl --all --threads 1 --override-buffer-size 9999")
    for field in found["fields"].values():
        counts = field["sample"]["histograms"]["values"]["counts"]
        assert sum(counts) == field["sample"]["values"] == 5000
        assert all(count == pytest.approx(5000 / len(counts), rel=0.3) for count in counts)


def test_the_items_of_long_tensors_are_sampled_evenly(cli):
    pixels = np.tile(np.arange(3, dtype=np.uint8), (20, 9000))
    sample = dscli.read(cli.npy("d.npy", pixels)).inspect().to_json()["fields"]["value"]["sample"]
    assert [one["count"] for one in sample["commonest"]] == pytest.approx([5000 / 3] * 3, rel=0.1)


@pytest.mark.parametrize(
    "dtype", ["uint8", "int16", "int64", "uint64", "float16", "float32", "float64"]
)
def test_ranges_and_means_agree_with_numpy(cli, dtype):
    random = np.random.default_rng(1)
    if np.dtype(dtype).kind == "f":
        array = random.normal(3, 1, (3000, 5)).astype(dtype)
    else:
        array = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3000, 5), dtype)
    field = dscli.read(cli.npy("d.npy", array)).inspect(all=True).to_json()["fields"]["value"]
    assert [str(field["min"]), str(field["max"])] == [str(array.min()), str(array.max())]
    assert field["mean"] == pytest.approx(array.mean(dtype=np.float64))


def test_nans_infinities_and_missing_values_are_counted_apart(cli):
    values = [1.5, 2.5, math.nan, math.nan, math.inf, None]
    cli.jsonl("d.jsonl", [*({"x": value, "xs": [1, None]} for value in values), {}])
    x, xs = inspected(cli, "d.jsonl")["fields"].values()
    assert [x[key] for key in ("present", "min", "max", "mean", "nan", "infinite")] == [
        5,
        1.5,
        2.5,
        2,
        2,
        1,
    ]
    assert (xs["present"], xs["null_items"]) == (6, 6)


def test_conflicting_types_are_shown_and_not_refused(cli):
    (cli / "d.jsonl").write_text('{"a":1}\n{"a":true}\n{"a":"x","b":%s}\n' % ("9" * 5000))
    a, b = inspected(cli, "d.jsonl")["fields"].values()
    assert (a["dtype"], a["kinds"], b["dtype"]) == (
        "json",
        {"int64": 1, "bool": 1, "string": 1},
        "json",
    )
    assert a["sample"]["distinct"] == 3


def test_records_per_file(cli):
    for name, count in (("a", 3), ("b", 0), ("c", 2000)):
        cli.jsonl(f"d/{name}.jsonl", [{"x": 1}] * count)
    assert [file["records"] for file in inspected(cli, "d --all")["files"]] == [3, 0, 2000]
    assert not any("records" in file for file in inspected(cli, "d")["files"])


def test_it_ends_a_chain(cli):
    cli.npy("d.npy", np.arange(10))
    found = strict_json(cli("batch d.npy --size 5 then inspect --json").text)
    assert (found["records"], found["fields"]["value"]["shape"]) == (2, [5])


def test_schema_reads_the_json_back(cli):
    today = [
        {"n": 0.5, "box": {"xs": [1, 2]}, "box/xs": "twin", "tags": [{"t": "a"}]},
        {"n": 1, "tags": []},
    ]
    cli.jsonl("today.jsonl", today)
    (cli / "schema.json").write_bytes(cli("inspect today.jsonl --json").stdout)
    assert cli("cat today.jsonl --schema schema.json").records == today
    cli.jsonl("tomorrow.jsonl", [{"n": 2, "tags": []}])
    assert (
        inspected(cli, "tomorrow.jsonl --schema schema.json")["fields"]["n"]["dtype"] == "float64"
    )
    cli.jsonl("wrong.jsonl", [{"n": "two", "tags": []}])
    cli("cat wrong.jsonl --schema schema.json", code=4)


KEYS = st.sampled_from(["a", "b", "a/b", ""])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-5, 5)
    | st.sampled_from([0.5, 1e300])
    | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@pytest.mark.slow
@given(
    st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=4)
    | st.lists(VALUES, min_size=1, max_size=3)
)
@example([[None, {"a": False}]])
def test_any_records_fit_the_schema_of_their_own_inspection(tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("fit")
    (folder / "d.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    found = dscli.read(folder / "d.jsonl").inspect()
    (folder / "schema.json").write_text(json.dumps(found.to_json(), allow_nan=False))
    assert schema_of_table(found.to_json()["fields"]).is_declared
    assert found.to_html().startswith("<!doctype html>")
    dscli.read(folder / "d.jsonl", schema=str(folder / "schema.json")).write(folder / "back.jsonl")
    back = [json.loads(line) for line in (folder / "back.jsonl").read_bytes().splitlines()]
    assert without_nulls(back) == without_nulls(records)


@given(
    st.lists(st.integers(), min_size=1)
    | st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1)
)
def test_a_histogram_holds_every_number(numbers):
    if chart := histogram("values", numbers, min(numbers), max(numbers)):
        assert sum(chart.counts) == len(numbers) and len(chart.counts) == len(chart.edges) - 1 <= 24
        assert chart.edges[0] == min(numbers) and max(numbers) <= chart.edges[-1]
        assert all(map(math.isfinite, chart.edges))


@pytest.mark.parametrize("span", [2, 24, 100, 256, 1000])
def test_evenly_spread_integers_make_a_flat_histogram(span):
    assert len(set(histogram("values", range(span), 0, span - 1).counts)) == 1


def test_a_histogram_agrees_with_numpy():
    numbers = np.random.default_rng(2).normal(size=500).tolist()
    chart = histogram("values", numbers, min(numbers), max(numbers))
    assert chart.counts == np.histogram(numbers, 24)[0].tolist()


def picture(kind, mode="RGB", **options):
    out = io.BytesIO()
    Image.new(mode, (37, 21)).save(out, kind, **options)
    return out.getvalue()


def sound(kind, rate, channels, subtype=None):
    out = io.BytesIO()
    soundfile.write(out, np.zeros((rate // 4, channels)), rate, subtype, format=kind)
    return out.getvalue()


SIDES = "37\N{MULTIPLICATION SIGN}21"
BLOBS = [
    ("JPEG", SIDES, picture("JPEG")),
    ("JPEG", SIDES, picture("JPEG", progressive=True, comment=b"x" * 9000)),
    ("PNG", SIDES, picture("PNG")),
    ("GIF", SIDES, picture("GIF")),
    ("WebP", SIDES, picture("WebP")),
    ("WebP", SIDES, picture("WebP", lossless=True)),
    ("WebP", SIDES, picture("WebP", "RGBA")),
    ("WAV", "16 kHz mono", sound("WAV", 16000, 1)),
    ("FLAC", "44.1 kHz stereo", sound("FLAC", 44100, 2)),
    ("Ogg", "22.05 kHz mono", sound("OGG", 22050, 1)),
    ("Ogg", "48 kHz stereo", sound("OGG", 48000, 2, "OPUS")),
    ("MP3", "44.1 kHz stereo", sound("MP3", 44100, 2)),
    ("MP3", "16 kHz mono", b"ID3\4\0\0\0\0\1\0" + bytes(128) + sound("MP3", 16000, 1)),
]


def test_images_and_audio_are_recognised(cli):
    cli.tfrecord("d.tfrecord", [{f"f{at:02}": data for at, (_, _, data) in enumerate(BLOBS)}])
    found = [field["sample"]["blobs"] for field in inspected(cli, "d.tfrecord")["fields"].values()]
    assert found == [
        [{"kind": kind, "count": 1, "mean_bytes": len(data), "details": [detail]}]
        for kind, detail, data in BLOBS
    ]


def test_cut_blobs_text_and_noise_are_no_trouble():
    for kind, _, data in BLOBS:
        cut = filter(None, (recognise(data[:size]) for size in range(200)))
        assert {blob.kind for blob in cut} <= {kind}
    assert not any(map(recognise, ["GIF89a is a format", b"ID3 tags", b"OggS and ham", ""]))
    noise = random.Random(3)
    assert not any(recognise(b"\xff\xfb" + noise.randbytes(2000)) for _ in range(300))


@pytest.mark.parametrize(
    "flags", ["--tf-spec --json", "--tf-spec --html p.html", "--force", "--json --html -"]
)
def test_options_that_do_not_go_together(cli, flags):
    cli.jsonl("d.jsonl", [{"a": 1}])
    assert not cli(f"inspect d.jsonl {flags}", code=2).stdout
    assert cli.names() == ["d.jsonl"]


def test_tfds_splits_features_and_class_names(cli):
    cli.jsonl("d.jsonl", [{"label": i % 2} for i in range(10)])
    cli("cat d.jsonl --tfds pets -o pets")
    cli("take d.jsonl -n 4 --tfds pets -o pets --as-split test")
    features = json.loads((cli / "pets/features.json").read_text())
    features["featuresDict"]["features"]["label"] = {
        "pythonClassName": "tensorflow_datasets.core.features.class_label_feature.ClassLabel",
        "classLabel": {"numClasses": "2"},
    }
    (cli / "pets/features.json").write_text(json.dumps(features))
    (cli / "pets/label.labels.txt").write_text("cat\ndog\n")
    found = inspected(cli, "pets")
    assert (found["records"], found["tfds"]["splits"]) == (14, {"train": 10, "test": 4})
    assert found["fields"]["label"]["tfds"] == "ClassLabel"
    text = cli("inspect pets --split test").text
    assert '1="dog" (50%)' in text and "train (not read)  10" in text


def test_tf_spec_follows_the_layout_that_is_stored_or_would_be(cli):
    cli.jsonl("d.jsonl", [{"x": 0.5, "m": [[1, 2], [3, 4]]}])
    cli("cat d.jsonl -o d.tfrecord.gz")
    would_be, stored, loose = (
        cli(f"inspect {input} --tf-spec").text
        for input in ("d.jsonl", "d.tfrecord.gz", "d.tfrecord.gz --no-sidecar")
    )
    assert "'m': tf.io.FixedLenFeature([2, 2], tf.int64)" in stored
    assert "'x': tf.io.FixedLenFeature([], tf.float32)" in stored
    assert stored.replace(", compression_type='GZIP'", "") == would_be != stored
    assert "'m': tf.io.FixedLenFeature([4], tf.int64)" in loose


def test_tf_spec_says_when_it_rests_on_a_sample(cli):
    cli.tfrecord("d.tfrecord", [{"a": 1}] * 1000 + [{"a": [1, 2]}])
    first, whole = cli("inspect d.tfrecord --tf-spec"), cli("inspect d.tfrecord --tf-spec --all")
    assert "FixedLenFeature([1]" in first.text and "first 1,000 records" in first.stderr
    assert "FixedLenFeature([1]" not in whole.text and not whole.stderr
