"""Orders that were recorded from TensorFlow 2.22 and TFDS 4.9.10, through the command line.

Records are the integers from 0, laid across the inputs in order.
"""

import json
from itertools import chain, count, islice
from pathlib import Path

import pytest

LINES = (Path(__file__).parents[1] / "data" / "orders.jsonl").read_text().splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES)}

# Where dscli differs on purpose, with the reason.
EACH_FILE_IS_COUNTED = {
    "cardinality-131": "a long and a short shard cancel out in the total",
    "cardinality-140": "a long and a short shard cancel out in the total",
    "cardinality-141": "TFDS checks nothing with an input context",
    "cardinality-142": "TFDS checks nothing with an input context",
    "cardinality-143": "TFDS checks nothing with an input context",
}
REPEATING_IS_NO_MISCOUNT = {
    "repeat-115": "TFDS holds the endless stream to the count of one epoch",
    "repeat-116": "TFDS holds the endless stream to the count of one epoch",
}
SHARD_IS_A_STEP = {"shard-286": "take --skip I --step N is a slice, in which I may be N or more"}
# The file has no cycle length of None and no negative skip or take; the last test covers those.

EXIT_CODES = {"too_many_records": 1, "too_few_records": 1}
MESSAGES = {
    "ordering_guard": "--no-ordering-guard",
    "too_few_files": "workers need at least as many files",
    "too_many_records": "--no-assert-cardinality",
    "too_few_records": "--no-assert-cardinality",
}
FLAGS = {
    "cycle": "--cycle-length {}",
    "block": "--block-length {}",
    "seed": "--shuffle-seed={}",
    "workers": "--worker {worker}/{}",
}
SWITCHES = {
    ("guard", False): "--no-ordering-guard",
    ("shuffle_files", True): "--shuffle-files",
    ("reshuffle", False): "--no-shuffle-reshuffle-each-iteration",
    ("repeat", True): "--repeat-filenames",
    ("assert_cardinality", False): "--no-assert-cardinality",
    ("add_tfds_id", True): "--add-tfds-id",
    ("reverse_files", True): "--interleave-sort reverse",
}


def write_folder(cli, case):
    numbers = count()
    for split in case["splits"]:
        lengths = split.get("actual_lengths", split["shard_lengths"])
        for shard, length in enumerate(lengths):
            name = f"ds/ds-{split['name']}.tfrecord-{shard:05}-of-{len(lengths):05}"
            cli.tfrecord(name, [{"x": number} for number in islice(numbers, length)])
    splits = [
        {"name": split["name"], "shardLengths": list(map(str, split["shard_lengths"]))}
        for split in case["splits"]
    ]
    info = {"name": "ds", "version": "1.0.0", "splits": splits}
    info["disableShuffling"] = case.get("ordered", False)
    (cli / "ds/dataset_info.json").write_text(json.dumps(info))


def write_inputs(cli, lengths):
    numbers = count()
    names = [f"{number}.jsonl" for number in range(len(lengths))]
    for name, length in zip(names, lengths, strict=True):
        cli.jsonl(name, islice(numbers, length))
    return " ".join(names)


def switch(flag, is_on):
    return flag if is_on else ""


def read_flags(case):
    flags = [flag.format(case[key], **case) for key, flag in FLAGS.items() if key in case]
    flags += [flag for (key, value), flag in SWITCHES.items() if case.get(key) is value]
    if even := case.get("even"):
        flags.append(f"--even-split {even['index']}/{even['count']}")
        flags.append(switch("--even-split-drop-remainder", even["drop_remainder"]))
    return " ".join(flags)


def command_line(cli, case):
    if "splits" in case:
        write_folder(cli, case)
        line = f"concat ds --split '{case['split']}' --order tfds {read_flags(case)}"
        limit = f" then take -n {case['limit']}" if "limit" in case else ""
        return line + limit + switch(" --plan", case["op"] == "plan")
    inputs = write_inputs(cli, case["lengths"] if "lengths" in case else [case.get("n", 0)])
    drop = switch("--drop-remainder", case.get("drop_remainder"))
    match case["op"]:
        case "concat" | "interleave":
            return f"concat {inputs} {read_flags(case)}"
        case "shuffle":
            same = switch("--no-shuffle-reshuffle-each-iteration", case["reshuffle"] is False)
            options = f"--buffer {case['buffer']} --seed={case['seed']} {same}"
            return f"shuffle {inputs} {options} then repeat --times {case['epochs']}"
        case "sample":
            weights = f"--weights {','.join(map(str, case['weights']))}" if case["weights"] else ""
            stop = switch("--stop-on-empty", case["stop_on_empty"])
            return f"mix {inputs} --seed={case['seed']} {weights} {stop}"
        case "zip":
            return f"zip {inputs} --shortest --stack 0"
        case "batch":
            stages = [f"batch --size {case['size']} {drop}", f"repeat --times {case['epochs']}"]
            first, second = stages[::-1] if case["repeat_first"] else stages
            return f"{first} {inputs} then {second}"
        case "group":
            cli.jsonl("in.jsonl", ({"key": key, "x": x} for x, key in enumerate(case["keys"])))
            return f"group in.jsonl --by key --window {case['window']} {drop}"
        case "bucket":
            lengths = enumerate(case["record_lengths"])
            cli.jsonl("in.jsonl", ({"x": x, "key": [0] * length} for x, length in lengths))
            sizes, bounds = (",".join(map(str, case[key])) for key in ("sizes", "boundaries"))
            return f"batch in.jsonl --bucket-by key --size {sizes} --boundaries {bounds} {drop}"
        case "shard":
            return f"take {inputs} --skip {case['worker']} --step {case['workers']}"
        case "skip_take":
            return f"take {inputs} --skip={case['skip']} --count={case['take']}"


def found_in(result, case):
    if case["op"] == "plan":
        pieces = [(piece["file"].split("-"), piece) for piece in result.records]
        return [
            [name[1].removesuffix(".tfrecord"), int(name[2]), piece["skip"], piece["take"]]
            for name, piece in pieces
        ]
    if case.get("add_tfds_id"):
        return [[*record["x"], record["tfds_id"]] for record in result.records]
    if case["op"] == "read":
        return [number for record in result.records for number in record["x"]]
    if case["op"] in ("group", "bucket"):
        return [record["x"] for record in result.records]
    return result.records


@pytest.mark.parametrize("name", CASES)
def test_recorded_order(cli, inline, name):
    case = CASES[name]
    line = command_line(cli, case)
    if name in EACH_FILE_IS_COUNTED:
        assert "ds-train.tfrecord-0000" in inline(line, code=1).stderr
        assert found_in(inline(line, "--no-assert-cardinality"), case) == case["expected"]
    elif name in REPEATING_IS_NO_MISCOUNT:
        found = found_in(inline(line), case)
        assert len(found) == case["limit"]
        assert found[: len(case["partial"])] == case["partial"]
    elif name in SHARD_IS_A_STEP:
        assert inline(line).records == list(range(case["worker"], case["n"], case["workers"]))
    elif "error" in case:
        result = inline(line, code=EXIT_CODES.get(case["reason"], 2))
        assert MESSAGES.get(case["reason"], "error") in result.stderr
        # A miscount is found at the end of its file, which may be before TFDS finds it.
        found = found_in(result, case)
        assert found == case["partial"][: len(found)]
    else:
        expected = case["expected"]
        expected = list(chain(*expected)) if case["op"] == "shuffle" else expected
        assert found_in(inline(line), case) == expected


@pytest.mark.parametrize(
    "options", ["--skip=-1", "--count=-1", "--cycle-length=-1", "--read-config null.json"]
)
def test_values_that_tensorflow_gives_a_surprising_meaning_are_refused(cli, inline, options):
    cli.jsonl("in.jsonl", range(3))
    (cli / "null.json").write_text('{"interleave_cycle_length": null}')
    assert not inline(f"take in.jsonl {options}", code=2).stdout
