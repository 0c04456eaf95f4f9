import gzip

import pytest

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")


def test_each_line_frames_one_record(cli):
    data = cli.tfrecord("a.tfrecord", [{"text": "x" * size} for size in range(50)]).read_bytes()
    spans = [map(int, line.split(" ")) for line in cli("index a.tfrecord").text.splitlines()]
    frames = [data[offset : offset + length] for offset, length in spans]
    assert frames == list(map(wire.frame, wire.read_payloads(cli / "a.tfrecord")))


def test_it_reproduces_the_corpus_index(cli, shared):
    folder = shared / "data/corpus/tfrecord/graphcore"
    cli("index -o a.index", folder / "sample_text.tfrecord")
    assert (cli / "a.index").read_bytes() == (folder / "sample_text.index").read_bytes()


def test_what_has_no_index_is_refused_with_the_reason(cli):
    data = cli.tfrecord("a.tfrecord", [{"id": 1}]).read_bytes()
    (cli / "a.tfrecord.gz").write_bytes(gzip.compress(data))
    assert "gzip, so a reader cannot seek" in cli("index a.tfrecord.gz", code=2).stderr
    assert "only a TFRecord" in cli("index", stdin="1\n", code=2).stderr
    assert "as it is stored" in cli("batch a.tfrecord --size 1 then index", code=2).stderr
    assert "one file" in cli("index a.tfrecord a.tfrecord", code=2).stderr


def test_damage_leaves_no_index_and_the_input_is_safe(cli):
    data = cli.tfrecord("a.tfrecord", [{"id": 1}, {"id": 2}]).read_bytes()[:-1]
    (cli / "a.tfrecord").write_bytes(data)
    cli("index a.tfrecord -o a.index", code=3)
    cli("index a.tfrecord -o a.tfrecord --force", code=2)
    assert cli.names() == ["a.tfrecord"] and (cli / "a.tfrecord").read_bytes() == data
