"""CSV and TSV as people save them, judged by Python's csv."""

import csv
import gzip
import io
import json
import random
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

from support.workdir import ok, run

CLEAN = 'id,name,price\n1,"Müller, A",1.5\n2,"say ""hi""",\n3,Zoë,20\n'
RECORDS = [
    {"id": 1, "name": "Müller, A", "price": 1.5},
    {"id": 2, "name": 'say "hi"', "price": None},
    {"id": 3, "name": "Zoë", "price": 20},
]


def read(content, *options, name="a.csv", code=0):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return run("concat", name, *options, code=code)


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def column(cells, *options, delimiter=",", code=0):
    text = saved([("x", "y"), *((cell, "k") for cell in cells)], delimiter=delimiter)
    result = read(text, *options, code=code)
    return [record["x"] for record in result.records], result.stderr


def parsed(name, delimiter=","):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter, strict=True))


def sidecars():
    return list(Path().glob("_*.dscli.json"))


ROWS = list(csv.reader(io.StringIO(CLEAN)))
SPELLINGS = {
    **{repr(each): (saved(ROWS, delimiter=each), "") for each in ",;\t|"},
    **{each: (CLEAN.encode(each), "") for each in ("utf-8-sig", "utf-16", "utf-32")},
    "decimal comma": (saved(ROWS, delimiter=";").replace("1.5", "1,5"), ""),
    "sep": ("sep=:\n" + saved(ROWS, delimiter=":"), ""),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "CRCRLF": (CLEAN.replace("\n", "\r\r\n"), ""),
    "no last line end": (CLEAN[:-1], ""),
    "all quoted": (saved(ROWS, quoting=csv.QUOTE_ALL), ""),
    "spaces": (CLEAN.replace("id,name,", " id , name,").replace(",20", ", 20 "), ""),
    "title": ("Sales\n" + CLEAN, "title above line 2"),
    "padded title": ("Sales,,\n,,\n" + CLEAN, "title above line 3"),
    "title with commas": ("Sales, 2024\nBy: me\n\n" + CLEAN, "title above line 4"),
    "title and semicolons": ("Sales, all\n" + saved(ROWS, delimiter=";"), "title"),
    "blank rows": ("\n" + CLEAN.replace("\n3", "\n\n,,\n  \n3") + ",\n", ""),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), ""),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_records(name):
    content, note = SPELLINGS[name]
    for options in ((), ("--override-buffer-size", 7)):
        result = read(content, *options, name="A.CSV")
        assert result.records == RECORDS
        assert note in result.stderr if note else not result.stderr
    assert ok("concat", "--from", "csv", stdin=Path("A.CSV").read_bytes()).records == RECORDS


@pytest.mark.parametrize(
    ("cells", "values", "said"),
    [
        (["1", "-2.50", "1e3", ".5", "5.", " 7 "], [1, -2.5, 1000, 0.5, 5, 7], ""),
        (["TRUE", "false", ""], [True, False, None], ""),
        (["1", "na", "#N/A", "NULL", "None", " "], [1, *[None] * 5], ""),
        (["1", "-inf"], [1, float("-inf")], ""),
        ([str(2**64 - 1), str(-(2**63))], [2**64 - 1, -(2**63)], ""),
        (["1", "\u22122"], [1, -2], ""),
        *((["1", odd], ["1", odd], "") for odd in ("007", "+49301", "0x1F", str(2**64), "true")),
        *((["1", odd], ["1", odd], "") for odd in ("2024-01-02", "1\n2", "\u0661", " a ")),
        (["NA", "None"], ["NA", "None"], ""),
        (["Nan", "Inf"], ["Nan", "Inf"], ""),
        (["true", "NA"], [True, None], ""),
    ],
)
def test_the_type_of_a_column(cells, values, said):
    found, stderr = column(cells)
    assert found == values and (said in stderr if said else not stderr)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["12,5", "6,718", "3"], "", [12.5, 6.718, 3]),
        (["6,718", "1.234,5", "1.000"], "--decimal ,", [6.718, 1234.5, 1000]),
        (["6,718", "1,234.5"], "--decimal .", [6718, 1234.5]),
        (["1 200,5", "1\u202f000"], "--decimal ,", [1200.5, 1000]),
        (["1", "?", "-"], "--null ? --null -", [1, None, None]),
        (["NA", "?", "1"], "--null ?", ["NA", None, "1"]),
        (["007", "+49", "0x1F", "NA", "6,718"], "--cast x=int64", [7, 49, 31, None, 6718]),
        (["01.5", "0.1"], "--cast x=float32", [1.5, 0.1]),
        (["1.50", " 2"], "--cast x=string", ["1.50", " 2"]),
        (["1", "False"], "--cast x=bool", [True, False]),
        (["[1,2]", "[3,4]"], "--cast x=int8[2]", [[1, 2], [3, 4]]),
        (["1970-01-03"], "--cast x=date", ["1970-01-03"]),
        (["1,5"], "--cast x=decimal[5,2]", ["1.50"]),
    ],
)
def test_options_on_cells(cells, options, values):
    assert column(cells, *options.split(), delimiter=";")[0] == values


def test_an_empty_cell_is_null_and_empty_quotes_are_text():
    assert read('a,b\n"",""\n,\t\nx,1\n,2\n', "--blank-rows", "skip").records == [
        {"a": "", "b": None},
        {"a": "x", "b": 1},
        {"a": None, "b": 2},
    ]


@pytest.mark.parametrize(
    ("content", "options", "records"),
    [
        ("1\n\nNA\n3\n", "", [1, None, None, 3]),
        ("1,2\n", "--header", []),
        ("1,2\n", "--no-header", [{"c0": 1, "c1": 2}]),
        ("x,\ny,2\n", "--no-header", [{"c0": "x", "c1": None}, {"c0": "y", "c1": 2}]),
        ("1,2\n", "--columns a,b", [{"a": 1, "b": 2}]),
        ("x,x\n1,2\n", "--columns a,b", [{"a": 1, "b": 2}]),
        (",a\n0,x\n", "", [{"c0": 0, "a": "x"}]),
        ("a,,\n1,2,3\n", "", [{"a": 1, "c1": 2, "c2": 3}]),
        ('x,"y\nz,w\na,b\n1,2\n', "--skip-rows 2", [{"a": 1, "b": 2}]),
        ('"a\nb",c\n5" nail,2\n', "", [{"a\nb": '5" nail', "c": 2}]),
        ("tags\na|b\nc|d\n", "", [{"tags": "a|b"}, {"tags": "c|d"}]),
        ("a b\n1 'x y'\n", ("--delimiter", " ", "--quote", "'"), [{"a": 1, "b": "x y"}]),
        ("x y,b\n1,2\n", "", [{"x y": 1, "b": 2}]),
        ("a,b\n\ufeffx,1\n", "", [{"a": "\ufeffx", "b": 1}]),
        ("a\n\xe9\n".encode("cp1252"), "--encoding cp1252", [{"a": "é"}]),
        ("a\n\xe9\n".encode("utf-8-sig"), "--encoding cp1252", [{"a": "é"}]),
        ("", "", []),
    ],
)
def test_headers_and_dialects(content, options, records):
    words = options.split() if isinstance(options, str) else options
    assert read(content, *words).records == records


@pytest.mark.parametrize(
    ("content", "options", "code", "message", "sound"),
    [
        ('a,b\n"x\ny",1\n\n2\n', "", 3, "line 5: the row has 1 cell, but the table has 2", 1),
        ("a,b\n1,2\n1,2,3\n", "", 3, "line 3: the row has 3 cells", 1),
        ("a,b\n1,2,3\n4,5,6\n", "", 3, "line 2: the row has 3 cells", 0),
        ('a,b\n1,2\n3,"x\n4,y\n', "", 3, "line 3: a quote never closes", 1),
        ('a,b\n1,2\n3,"x\n4,"y"\n', "", 3, "line 3: a quote is not closed, or text follows", 1),
        ('a,"b\n1,2\n', "", 3, "line 1: a quote is not closed", 0),
        (b'a,b\n1,2\n3,"x\n\xe9"\n', "", 3, "line 4: not valid UTF-8", 1),
        (b"a,\xe9\n1,2\n", "", 3, "--encoding cp1252", 0),
        ("a,b\n1,2\n3," + "x" * 99 + "\n", "--max-record-size 50", 3, "line 3: the row", 1),
        ("1,2\n3,4\n", "", 2, "--header if it names the columns, and --no-header", 0),
        ("a,b\n1,2\n", "--columns a", 2, "--columns names 1, but the row has 2", 0),
        ("a,b\n1,2\nx,3\n", "--cast a=int64", 4, "line 3: field 'a': 'x' is no int64", 1),
        ("a,b\n1,2\n1.5,3\n", "--cast a=int64", 4, "line 3: field 'a': 1.5 does not fit", 1),
        ('a,b\n"6,718",2\n', "--cast a=float64", 4, "see --decimal", 0),
        ("a,b\n[1],2\n[,3\n", "--cast a=json", 3, "line 3: field 'a'", 1),
        ("a\n", "--encoding hex", 2, "no text encoding", 0),
        ("a\n", "--delimiter ab", 2, "one ASCII character", 0),
    ],
)
def test_faults_are_named_after_the_sound_rows(content, options, code, message, sound):
    result = read(content, *options.split(), code=code)
    assert message in result.stderr and len(result.records) == sound
    read(content, *options.split(), "-o", "out.parquet", code=code)
    assert not Path("out.parquet").exists()


def test_what_read_as_json_under_this_name_still_does():
    result = read('{"a":1}\n')
    assert result.records == [{"a": 1}] and "--from csv" in result.stderr
    assert read("1\n2\n").records == [1, 2]
    assert read('"a"\n"b"\n').records == [{"a": "b"}]
    assert "line 2: not valid JSON" in read('{"a":1}\n{"a\n', code=3).stderr


def test_tsv_has_quoting_only_if_all_of_it_is_valid_so():
    rows = 'a\tb\n"x"\t1\n' + "plain\t2\n" * 150_000
    assert read(rows, "then", "take", "-n", 1, name="a.tsv").records == [{"a": "x", "b": 1}]
    for late in ('"open\t3\n', 'say "hi"\t3\n', '"a" b\t3\n', '"a\t3"\n'):
        result = read(rows + late, "then", "take", "-n", 1, name="a.tsv")
        assert result.records[0]["a"] == '"x"' and not result.stderr
    piped = ok("take", "-n", 1, "--from", "tsv", stdin=(rows + 'say "hi"\t3\n').encode())
    assert piped.records == [{"a": '"x"', "b": 1}]
    assert "line 4: the row" in read('a\tb\n"x\ny"\t1\n2\n', name="a.tsv", code=3).stderr


def test_a_late_cell_decides_wherever_the_records_go():
    data = b"zip,pad\n" + (b"10," + b"x" * 200 + b"\n") * 6000 + b"007,x\n"
    Path("a.csv").write_bytes(data)
    for source in (["a.csv"], ["-", "--from", "csv"]):
        ok("take", *source, "-n", 1, "-o", "a.parquet", "--force", stdin=data)
        assert pq.read_table("a.parquet")["zip"].to_pylist() == ["10"]
        result = ok("concat", *source, "--fields", "zip", stdin=data)
        assert result.records == [{"zip": "10"}] * 6000 + [{"zip": "007"}]


@pytest.mark.slow
def test_a_pipe_whose_columns_are_declared_need_not_end(cli):
    line = "(echo n,t; yes 7,a) | dscli take -n 1 --from csv --cast n=int8 --cast t=string"
    assert cli.shell(line).records == [{"n": 7, "t": "a"}]


def test_all_inputs_are_typed_together_even_when_read_apart():
    Path("a.csv").write_text("zip,n\n10,1\n")
    Path("b.tsv").write_text("n\tzip\n2\t007\n1\t10\n")
    for command in ("concat", "mix"):
        assert {each["zip"] for each in ok(command, "a.csv", "b.tsv").records} == {"10", "007"}
    assert ok("join", "a.csv", "b.tsv", "--on", "zip,n").records == [{"zip": "10", "n": 1}]
    assert ok("check", "a.csv", "b.tsv").text.startswith("ok: 3 records")


def test_options_reach_inputs_that_are_read_apart(inline):
    Path("a.csv").write_text("zip:n\n007:1\n")
    inline.jsonl("b.jsonl", [{"k": 1}])
    inline.jsonl("c.jsonl", [{"zip": "007", "n": 1}])
    zipped = inline("zip a.csv b.jsonl --delimiter : --cast zip=int64").records
    assert zipped == [{"zip": 7, "n": 1, "k": 1}]
    assert inline("concat t=a.csv --delimiter : --cast t/zip=int8").records == [
        {"t": {"zip": 7, "n": 1}}
    ]
    inline("diff a.csv c.jsonl --delimiter :")
    assert (
        "--delimiter is for CSV or TSV"
        in inline("diff b.jsonl c.jsonl --delimiter :", code=2).stderr
    )
    found = dscli.read("a.csv", delimiter=":", columns=["a", "b"], header=True, null="007")
    assert list(found) == [{"a": None, "b": 1}]


def test_a_schema_file_declares_cells():
    Path("a.csv").write_text("zip,n\n007,1\n")
    Path("schema.json").write_text(ok("inspect", "a.csv", "--json").text)
    assert read("zip,n\n10,02\n", "--schema", "schema.json").records == [{"zip": "10", "n": 2}]


def test_public_files(shared):
    def public(name, *options, code=0):
        return run("concat", shared / "data" / "csv" / name, *options, code=code)

    expected = json.loads((shared / "data/csv/comma_in_quotes.expected.json").read_text())
    assert public("comma_in_quotes.csv").records == expected
    assert list(public("blanks.csv").records[0].values()) == [
        None,
        "NA",
        "N/A",
        "NONE",
        "NULL",
        ".",
    ]
    assert public("test_utf8_bom.csv").records[1] == {"foo": 4, "bar": 5, "baz": "ʤ"}
    assert "line 3" in public("test_latin1.csv", code=3).stderr
    assert public("test_latin1.csv", "--encoding", "cp1252").records[1]["c"] == "©"
    assert "--decimal ." in public("FY09_EDU_Recipients_by_State.csv", code=4).stderr
    first = public("FY09_EDU_Recipients_by_State.csv", "--decimal", ".").records[0]
    assert (first["Code"], first["TOTAL"], len(first)) == ("01", 12426, 9)


def random_text(rng):
    pieces = [*"a1 ,;|\t\"'\r\n=-é.\ufeff", '""', "\r\n", "NA", "true", "007"]
    return "".join(rng.choices(pieces, k=rng.randrange(4)))


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_what_python_writes_is_read(seeds, name, delimiter):
    for seed in seeds(15):
        rng = random.Random(seed)
        rows = [[f"k{at}", random_text(rng), random_text(rng)] for at in range(30)]
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        text = saved(
            [["a", "b", "c"], ["k", "x", "y"], *rows], delimiter=delimiter, quoting=quoting
        )
        found = read(text, "--override-buffer-size", rng.choice([40, 9999]), name=name).records
        assert [[cell or "" for cell in each.values()] for each in found[1:]] == rows


@pytest.mark.slow
def test_any_text_splits_as_python_splits_it_or_is_refused_as_there(seeds):
    told = "--blank-rows", "skip", "--skip-footer", 0
    for seed in seeds(120):
        rng = random.Random(seed)
        text = "x,y\n" + "".join(rng.choices(['"', '"', ",", "a", "a,a\n", "\n"], k=8))
        text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        try:
            rows = list(csv.reader(io.StringIO(text, newline=""), strict=True))
        except csv.Error:
            rows = [["broken"]]
        result = read(text, "--no-header", "--skip-rows", 0, "--delimiter", ",", *told, code=None)
        if result.code:
            assert result.code == 3 and any(len(row) not in (0, 2) for row in rows), text
        else:
            found = [[cell or "" for cell in each.values()] for each in result.records]
            assert list(filter(any, found)) == list(filter(any, rows)), text


@pytest.mark.mostly_slow(every=2)
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_what_is_written_reads_back_here_and_in_python(inline, seeds, name, delimiter):
    for seed in seeds(25):
        rng = random.Random(seed)
        names = list(
            {random_text(rng) if seed % 2 else f"n{at}" for at in range(rng.randint(1, 3))}
        )
        records = [
            {name: rng.choice([random_text(rng)] * 4 + [None]) for name in sorted(names)}
            for _ in range(rng.randint(1, 4))
        ]
        inline.jsonl("in.jsonl", records)
        for formulas in ("guard", "keep"):
            ok("concat", "in.jsonl", "-o", name, "--force", "--formulas", formulas)
            assert ok("concat", name).records == records
        cells = [[cell or "" for cell in each.values()] for each in records]
        assert [row or [""] for row in parsed(name, delimiter)] == [sorted(names), *cells]


def test_plain_tables_need_no_sidecar_and_every_shard_has_the_header(inline):
    inline.jsonl("in.jsonl", RECORDS)
    assert not inline("concat in.jsonl -o a.csv").stderr
    assert Path("a.csv").read_bytes() == CLEAN.replace("\n", "\r\n").encode()
    inline("concat a.csv -o b.tsv --shards 3")
    assert parsed("b-00002-of-00003.tsv", "\t") == [["id", "name", "price"], ["3", "Zoë", "20"]]
    assert not sidecars()


def test_formulas_are_guarded_and_counted(inline):
    records = [
        {"=n": -1, "t": text} for text in ("=1+1", "+a", "-a", "@a", "\ta", "\ra", "a=", "'a")
    ]
    inline.jsonl("in.jsonl", records)
    stderr = inline("concat in.jsonl -o a.csv").stderr
    assert "before 7 cells" in stderr and "--formulas keep" in stderr
    assert parsed("a.csv")[:2] == [["'=n", "t"], ["-1", "'=1+1"]]
    assert parsed("a.csv")[-2:] == [["-1", "a="], ["-1", "'a"]]
    assert inline("concat a.csv").records == records
    assert "'=1+1" in inline("concat in.jsonl --to csv").text
    inline("concat in.jsonl -o b.csv --strict", code=1)
    assert not Path("b.csv").exists()


def test_types_come_back_with_the_sidecar(inline):
    table = pa.table(
        {
            "at": [datetime(2024, 1, 2, 3, 4, 5), None],
            "days": [[date(2024, 1, 2)], []],
            "cost": [Decimal("-1.50"), None],
            "box": [{"in": {"s": "7"}, "w": 1}, None],
            "x": pa.array([0.1, float("inf")], pa.float32()),
            "raw": [b"\xff", b'{"$b64":"QQ=="}'],
        }
    )
    pq.write_table(table, "in.parquet")
    assert not inline("concat in.parquet -o a.csv").stderr
    assert parsed("a.csv")[:2] == [
        ["at", "days", "cost", "box/in/s", "box/w", "x", "raw"],
        ["2024-01-02T03:04:05", '["2024-01-02"]', "-1.50", "7", "1", "0.1", '{"$b64":"/w=="}'],
    ]
    inline("concat a.csv -o out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()
    assert inline("concat a.csv --cast box/in/s=int8").records[0]["box"]["in"] == {"s": 7}
    Path("a.csv").write_text("other\n")
    assert "--no-sidecar" in inline("concat a.csv", code=1).stderr
    inline.npy("n.npy", np.arange(4, dtype=np.uint8).reshape(2, 2))
    inline("concat n.npy -o n.csv")
    assert inline("concat n.csv").records == [[0, 1], [2, 3]]


@pytest.mark.parametrize("record", [{"a/b": 1, "a": {"b": 2}}, {}])
def test_records_that_no_row_holds(inline, record):
    inline.jsonl("in.jsonl", [record])
    inline("concat in.jsonl -o a.csv", code=4)


def test_numbers_keep_their_digits_and_late_values_still_settle(inline):
    text = "x,y\r\n1.50,1\r\n20,2\r\n0.12345678901234567890123,3\r\n1e3,4\r\n"
    assert read(text, "--to", "csv").text == text
    early = [{"x": 1.5, "y": [1], "pad": "p" * 300}] * 2000
    for late in (None, 2, "a"):
        inline.jsonl("in.jsonl", [*early, {**early[0], "x": late}])
        if not inline("concat in.jsonl -o b.csv --force", code=4 * (late == "a")).code:
            assert inline("take b.csv --skip 2000").records[0]["x"] == late


def test_a_long_cell_may_stand_in_the_first_row():
    long = "a, b " * 60_000
    assert read(saved([[long, "x"]]), "--no-header").records == [{"c0": long, "c1": "x"}]
    assert "line 1: the row is larger" in read(long, "--max-record-size", 999, code=3).stderr


def test_what_version_1_stored_still_opens():
    stored = Path(__file__).parents[1] / "data" / "formats" / "csv-v1" / "t.csv"
    assert ok("concat", stored).records == [
        {"f": "=1", "zip": "10", "in": {"v": [1, 2]}, "raw": {"$b64": "/w=="}},
        {"f": "'-", "zip": "", "in": {"v": []}, "raw": None},
    ]
