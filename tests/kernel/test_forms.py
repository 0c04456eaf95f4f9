"""Rows of a wrong form are refused, for the kernel trusts the bytes of those that it takes."""

import os
from pathlib import Path

import pytest

from dscli import kernel as k
from dscli.kernel import IDENTITY, _native

KEY = k.record_key(["x"])
TYPE = k.Node("struct", children=[k.Node("int64", name="x", path="x", width=8)], width=8)
FIELD = k.Term("field", "x", detail=b"x")

# Read as a value, a key or a bundle, these bytes claim to be 4 GiB long.
BYTES = k.rows_from_list([b"\x14" + b"\xff" * 16])
VALUES = k.from_python([{"x": 1}])
MEMBERS = k.from_python([{"__key__": "a", "cls": b"1"}])
KEYED = k.with_key(KEY)(VALUES)
NUMBERED = k.number_rows(KEYED, 0, 0)
BUNDLES = k.bundle_runs(VALUES, 1)
TALLIES = k.tally(VALUES, IDENTITY, k.record_key(["x"]), ["x"])
LISTS = k.from_python([{"x": [1]}])


def cutter():
    return k.ListCutter(["x"], 1, "cut", False)


def grouper():
    return k.Grouper(1, {}, "", False)


def sizes():
    classes = k.SortedClasses()
    classes.add(NUMBERED)
    return classes.finish()


def assigner(*, with_classes=False):
    made, classes = k.PartAssigner(1, 0, False), k.Classes()
    made.allot(1, 1, [1])
    made.expect_sizes(sizes())
    if with_classes:
        classes.add(KEYED)
        made.start_classes(classes)
    return made


def merged_tallies():
    merger = k.TallyMerger()
    merger.add(TALLIES)
    return merger.finish()


# Each reader, with rows that it takes.
READERS = {
    "complete_key": (k.complete_key([KEY]), VALUES),
    "ids_as_names": (k.ids_as_names("x", ["a"]), VALUES),
    "names_as_ids": (k.names_as_ids("x", ["a"]), VALUES),
    "cells_as_numbers": (k.cells_as_numbers("x"), VALUES),
    "KeyKinds": (lambda rows: k.KeyKinds(["x"]).add(rows), KEYED),
    "HashSpread": (lambda rows: k.HashSpread(0).add(rows), KEYED),
    "drop_missing_keys": (k.drop_missing_keys, KEYED),
    "under_keys": (lambda rows: k.under_keys(rows, k.print_json()), KEYED),
    "key_at": (lambda rows: k.key_at(rows, 0), KEYED),
    "KeyTable.add": (lambda rows: k.KeyTable().add(rows), KEYED),
    "KeyTable.find": (lambda rows: k.KeyTable().find(rows), KEYED),
    "strip_numbers": (k.strip_numbers, NUMBERED),
    "positions_of": (k.positions_of, NUMBERED),
    "as_arrays": (k.as_arrays(), VALUES),
    "like_arrays": (k.like_arrays, VALUES),
    "print_json": (k.print_json(), VALUES),
    "print_csv": (k.print_csv(TYPE, ",", True), VALUES),
    "conform": (k.conform(TYPE), VALUES),
    "convert_leaves": (k.convert_leaves(k.LeafRule("x", [])), VALUES),
    "to_python": (k.to_python, VALUES),
    "encode_example": (k.encode_example(TYPE), VALUES),
    "encode_flat_example": (k.encode_flat_example(TYPE, k.encode_example(TYPE)), VALUES),
    "encode_numpy": (k.encode_numpy(TYPE), VALUES),
    "to_columns": (lambda rows: k.to_columns(rows, TYPE), VALUES),
    "flatten_numbers": (k.flatten_numbers(), VALUES),
    "encode_members": (k.encode_members(TYPE, ["x.cls"]), VALUES),
    "decode_members": (k.decode_members(), MEMBERS),
    "TarMarker": (lambda rows: k.TarMarker().mark(rows), MEMBERS),
    "ApartFinder": (lambda rows: k.ApartFinder().find(rows), k.TarMarker().mark(MEMBERS)),
    "TarFramer": (lambda rows: k.TarFramer(0).frame(rows), MEMBERS),
    "convert_portion": (lambda rows: k.convert_portion(KEY, rows, 0, 99), VALUES),
    "sift": (lambda rows: k.sift(rows, KEY), VALUES),
    "evaluator": (k.evaluator(FIELD), VALUES),
    "rows_where": (
        lambda rows: k.rows_where(rows, rows, IDENTITY, FIELD, True, 99, k.Searches()),
        VALUES,
    ),
    "gather_questions": (lambda rows: k.gather_questions(rows, FIELD, 99, k.Searches()), VALUES),
    "within_limits": (k.within_limits(k.keep_fields(["x"]), "x", 99, True), VALUES),
    "keep_fields": (k.keep_fields(["x"]), VALUES),
    "find_paths": (lambda rows: k.find_paths(rows, IDENTITY, ["x"]), VALUES),
    "pad_lists": (k.pad_lists([], b"", False), VALUES),
    "Unbatcher": (lambda rows: k.Unbatcher([], None, False).supply(rows), VALUES),
    "bundle_runs": (lambda rows: k.bundle_runs(rows, 1), VALUES),
    "bundle_windows": (lambda rows: k.bundle_windows(rows, 2, 1, 9, 99), VALUES),
    "set_numbers": (lambda rows: k.set_numbers(rows, "y", bytes(8)), VALUES),
    "parse_tensors": (k.parse_tensors("y"), VALUES),
    "bundle_across": (lambda rows: k.bundle_across([VALUES, rows]), VALUES),
    "transpose": (k.transpose(), BUNDLES),
    "merge_records": (k.merge_records(["a"]), BUNDLES),
    "stack_values": (k.stack_values(False), BUNDLES),
    "count_whole": (k.count_whole, BUNDLES),
    "LargeGroup": (lambda rows: k.LargeGroup([]).add(rows), BUNDLES),
    "strip_keys": (k.strip_keys, KEYED),
    "SortedRun": (lambda rows: k.SortedRun([rows], 1), KEYED),
    "RunMerger": (lambda rows: k.RunMerger().supply(0, rows), KEYED),
    "Grouper.add": (lambda rows: grouper().add(rows, 99), KEYED),
    "Grouper.make_parts": (lambda rows: grouper().make_parts(rows), KEYED),
    "PartJoiner": (
        lambda rows: k.PartJoiner(1, {}, False, False).add(rows, 99),
        grouper().make_parts(KEYED),
    ),
    "number_rows": (lambda rows: k.number_rows(rows, 0, 0), KEYED),
    "assign_by_hash": (lambda rows: k.assign_by_hash(rows, 0, [1]), KEYED),
    "keep_new": (lambda rows: k.Deduplicator().keep_new(rows), KEYED),
    "keep_sorted": (lambda rows: k.Deduplicator().keep_sorted(rows), NUMBERED),
    "Classes": (lambda rows: k.Classes().add(rows), KEYED),
    "SortedClasses": (lambda rows: k.SortedClasses().add(rows), NUMBERED),
    "assign": (lambda rows: assigner(with_classes=True).assign(rows), KEYED),
    "expect_sizes": (lambda rows: assigner().expect_sizes(rows), sizes()),
    "assign_sorted": (lambda rows: assigner().assign_sorted(rows), NUMBERED),
    "Observer": (lambda rows: k.Observer().observe(rows, IDENTITY), VALUES),
    "Statistician": (lambda rows: k.Statistician().observe(rows), VALUES),
    "encode_ids": (k.encode_ids("x", KEY(VALUES), 0, True, True, True), VALUES),
    "standardize": (k.standardize("x", bytes(22) + b"\xf0\x3f"), VALUES),
    "text_to_tokenize": (k.text_to_tokenize("value", "y"), k.from_python(["a"])),
    "set_arrays": (lambda rows: k.set_arrays(rows, "y", "int32", b"", bytes(8)), VALUES),
    "ListCutter": (lambda rows: cutter().cut(rows), LISTS),
    "piece_lengths": (k.piece_lengths, cutter().cut(LISTS)),
    "RowPacker": (
        lambda rows: k.RowPacker(1, k.from_python([0]), []).add(rows),
        k.key_by_numbers(cutter().cut(LISTS), bytes(8)),
    ),
    "text_or_null": (k.text_or_null("y"), VALUES),
    "texts_to_fold": (k.texts_to_fold, VALUES),
    "split_words": (lambda rows: k.split_words(rows, VALUES, b""), VALUES),
    "keys_of": (lambda rows: k.keys_of(rows, 0), KEYED),
    "sample_values": (lambda rows: k.sample_values(rows, IDENTITY, 1), VALUES),
    "find_unequal": (lambda rows: k.find_unequal(VALUES, rows, KEY, KEY, False), VALUES),
    "find_changes": (lambda rows: k.find_changes(VALUES, rows, False), VALUES),
    "Matcher": (lambda rows: k.Matcher(1).add(rows), k.sided(KEY, 0)(VALUES)),
    "tally": (lambda rows: k.tally(rows, IDENTITY, k.record_key(["x"]), ["x"]), VALUES),
    "TallyMerger": (lambda rows: k.TallyMerger().add(rows), TALLIES),
    "print_tally": (k.print_tally(0, False, False), merged_tallies()),
}


@pytest.mark.parametrize("name", READERS)
def test_a_reader_takes_its_own_form_and_refuses_others(name):
    read, right = READERS[name]
    read(right)
    near_miss = VALUES if right.form in (KEYED.form, BUNDLES.form) else KEYED
    for wrong in BYTES, near_miss:
        with pytest.raises(TypeError, match="expected rows of the form"):
            read(wrong)


@pytest.mark.parametrize(
    "compose",
    [
        lambda: k.parse_json()(VALUES),
        lambda: k.unframe_records(VALUES),
        lambda: k.first_json_values(VALUES),
        lambda: k.tar_records(VALUES, 99),
        lambda: k.restore_rows(VALUES, b""),
        lambda: k.print_json().then(k.print_json()),
        lambda: k.parse_json().then(k.transpose()),
        lambda: k.with_key(k.parse_json()),
        lambda: k.either(k.parse_json(), k.conform(TYPE)),
        lambda: k.set_field("x", k.print_json()),
        lambda: k.rows_where(VALUES, VALUES, k.print_json(), FIELD, True, 99, k.Searches()),
        lambda: k.join_rows([VALUES, BYTES]),
        lambda: k.join_rows_across([BYTES, VALUES]),
        lambda: k.SortedRun([KEYED, NUMBERED], 1),
    ],
)
def test_forms_that_do_not_meet_are_refused(compose):
    with pytest.raises(TypeError, match="expected rows of the form"):
        compose()


@pytest.mark.parametrize("rows", [BYTES, VALUES, KEYED, NUMBERED], ids=lambda rows: rows.form)
def test_rows_keep_their_form_when_they_are_only_moved(rows):
    buffer = k.ShuffleBuffer(9, 0, 0)
    buffer.add(rows)
    moved = [
        k.join_rows([rows, rows])[:1],
        rows.copy(),
        rows.of_part(0),
        k.unpack_rows(rows.packed()),
        k.strip_keys(k.add_shuffle_keys(rows, 0, 0, 0)),
        buffer.drain(99),
    ]
    assert [each.form for each in moved] == [rows.form] * len(moved)
    with pytest.raises(TypeError, match="expected rows of the form"):
        buffer.add(BUNDLES)


@pytest.mark.parametrize(
    "encode", [k.encode_example(TYPE), k.encode_numpy(TYPE), lambda rows: k.to_columns(rows, TYPE)]
)
def test_a_typed_encoder_refuses_values_that_were_not_conformed(encode):
    with pytest.raises(TypeError, match="not conformed"):
        encode(k.from_python([[1, 2]]))


def test_packed_values_from_python_are_validated():
    with pytest.raises(ValueError, match="not a valid dscli value"):
        k.Term("constant", "", detail=BYTES.to_list()[0])


def test_the_sanitized_module_is_loaded_for_the_sanitizers_alone():
    is_sanitized = b"__asan_init" in Path(_native.__file__).read_bytes()
    assert is_sanitized == ("libasan" in os.environ.get("LD_PRELOAD", ""))
