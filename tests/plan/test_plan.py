import inspect
import os
import pickle

import pytest

import dscli
from dscli import ReadConfig, Settings, StorageError, UsageError
from dscli.cli.command_line import parse
from dscli.cli.options import parameters_of
from dscli.cli.terminal import TerminalReporter
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.write_options import WriteOptions


def plan_of(line):
    return parse(line.split(), TerminalReporter()).plan()


def test_read_options_make_the_same_plan(cli):
    cli.jsonl("a.jsonl", [{"a": 1, "b": None}])
    config = ReadConfig(shuffle_files=True, shuffle_seed=4, input_context=(0, 1))
    options = {"fields": ["a", "b"], "cast": {"a": "int8"}, "fill": {"b": [1]}, "repeat": 2}
    ds = dscli.read({"x": "a.jsonl"}, format="jsonl", settings=Settings(memory=1000, sidecar=False))
    assert plan_of("cat x=a.jsonl --from jsonl --memory 1kB --no-sidecar then cat") == ds.plan
    line = "cat a.jsonl --fields a --fields b --cast a=int8 --fill b=[1] --repeat 2 "
    line += "--shuffle-files --shuffle-seed 4 --worker 0/1"
    assert plan_of(line) == dscli.read("a.jsonl", config, **options).plan


@pytest.mark.parametrize(
    ("group", "function"), [(ReadOptions, dscli.read), (WriteOptions, dscli.Dataset.write)]
)
def test_python_takes_every_option(group, function):
    assert {each.name for each in parameters_of(group)} <= set(
        inspect.signature(function).parameters
    )


def test_a_misspelt_keyword_is_a_type_error(cli):
    path = cli.jsonl("a.jsonl", [1])
    for call in (lambda: dscli.read(path, feilds="a"), lambda: dscli.read(path).write(froce=True)):
        with pytest.raises(TypeError, match="unexpected keyword"):
            call()


def test_parsing_opens_no_input():
    assert len(list(plan_of("zip x.npy y.npy then shuffle then batch --size 2").walk())) == 5


def test_errors_come_at_the_call_that_causes_them(cli):
    with pytest.raises(StorageError):
        dscli.read("absent.jsonl")
    ds = dscli.read(cli.jsonl("a.jsonl", [{"a": 1}]))
    for call in (lambda: ds.batch(0), lambda: ds.filter("a ="), lambda: ds.repeat().sort()):
        with pytest.raises(UsageError):
            call()


def test_a_plan_keeps_its_own_copy_of_the_arguments(cli):
    fill, rename = {"b": [1]}, {"a": "c"}
    ds = dscli.read(cli.jsonl("a.jsonl", [{"a": 1, "b": None}]), fill=fill).select(rename=rename)
    fill["b"].append(2)
    rename.clear()
    pickle.loads(pickle.dumps(ds)).write("out.jsonl")
    assert (cli / "out.jsonl").read_text() == '{"c":1,"b":[1]}\n'


def test_a_concatenation_pickles(cli):
    first, second = cli.jsonl("a.jsonl", [{"a": 1}]), cli.jsonl("b.jsonl", [{"b": 2}])
    ds = dscli.read(first).concat(dscli.read(second), union=True)
    assert list(pickle.loads(pickle.dumps(ds))) == [{"a": 1}, {"b": 2}]


def test_a_command_lines_plan_pickles_with_its_sort_function(cli, monkeypatch):
    (cli / "by_hand.py").write_text("def last(slices): return slices[-1:]")
    monkeypatch.syspath_prepend(cli.path)
    plan = plan_of("shuffle a b --interleave-sort by_hand:last --seed random")
    assert pickle.loads(pickle.dumps(plan)) == plan


def test_a_dataset_of_a_pipe_refuses_to_pickle():
    ours, theirs = os.pipe()
    os.write(theirs, b'{"a": 1}\n')
    os.close(theirs)
    with pytest.raises(UsageError, match="pipe"):
        pickle.dumps(dscli.read(f"/dev/fd/{ours}"))
    os.close(ours)
