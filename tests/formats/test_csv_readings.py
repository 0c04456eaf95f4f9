"""A CSV with one sensible reading gets it. One with two is refused until an option chooses."""

import json
from pathlib import Path

import pytest

import dscli

from support.workdir import ok, run


def read(content, *options, name="a.csv", code=0):
    Path(name).write_bytes(content.encode())
    return run("concat", name, *options, code=code)


def table(result):
    """The names, and then each record's values. As JSON, since 1 == 1.0 == True."""
    records = result.records
    return json.dumps([list(records[0]), *(list(each.values()) for each in records)])


ONE_READING = {
    # Headers
    "name,2019,2020\nx,1,2\n": [["name", "2019", "2020"], ["x", 1, 2]],
    "shop,2019,2020\nx,1,2\n": [["shop", "2019", "2020"], ["x", 1, 2]],
    ",0,1\n0,5,6\n1,7,8\n": [["c0", "0", "1"], [0, 5, 6], [1, 7, 8]],
    "shop,2020-01-01\nx,1\n": [["shop", "2020-01-01"], ["x", 1]],
    "q1,q2\nyes,a1\nno,b2\n": [["q1", "q2"], ["yes", "a1"], ["no", "b2"]],
    "name,type\nid,int\nname,str\n": [["name", "type"], ["id", "int"], ["name", "str"]],
    "word\nthe\nword\n": [["word"], ["the"], ["word"]],
    '"id"\n"a"\n"b"\n': [["id"], ["a"], ["b"]],
    "n,t,t,t_2\n1,a,b,c\n": [["n", "t", "t_3", "t_2"], [1, "a", "b", "c"]],
    "Sales\nid,name\n1,x\n": [["id", "name"], [1, "x"]],
    "Words\n\nen,de\ncat,Katze\n": [["en", "de"], ["cat", "Katze"]],
    "n,t\n1,a\nn,t\r\n2,b\n\ufeffn,t\n": [["n", "t"], [1, "a"], [2, "b"]],
    # Delimiters and line ends
    "a,b,\n1,2,\n": [["a", "b"], [1, 2]],
    "a,b\n1,2,\n3,4,\n": [["a", "b"], [1, 2], [3, 4]],
    "a,b,\n1,2\n3,4\n": [["a", "b"], [1, 2], [3, 4]],
    "a,b,\n1,2,\n3,4,x\n": [["a", "b", "c2"], [1, 2, None], [3, 4, "x"]],
    'n, t, u\n1, x , " y, z"\n2, , w\n': [["n", "t", "u"], [1, "x", " y, z"], [2, None, "w"]],
    "ask,say\nwhy, yes\n": [["ask", "say"], ["why", " yes"]],
    "t\na\nb\rc\nd\n": [["t"], ["a"], ["b\rc"], ["d"]],
    "n,t\n1,a\rb\n2,c\n": [["n", "t"], [1, "a\rb"], [2, "c"]],
    "n,t\n1,a\r2,b\r\n3,c\n": [["n", "t"], [1, "a"], [2, "b"], [3, "c"]],
    'n\tt\n1\t"a\nb"\n': [["n", "t"], [1, "a\nb"]],
    # Blank and closing rows
    "n\n1\n\n \n3\n\n": [["n"], [1], [None], [None], [3], [None]],
    "n\n1\n2\n\n": [["n"], [1], [2]],
    "t,n\na,1\n,\n\nb,2\n": [["t", "n"], ["a", 1], ["b", 2]],
    "a,b\n1,2\n\n3,4\n,\n": [["a", "b"], [1, 2], [3, 4]],
    "firm,n\nBP,5\nEni,7\nTotal,9\n": [["firm", "n"], ["BP", 5], ["Eni", 7], ["Total", 9]],
    "t,n\na,1\nb,2\nc,3\n,7\n": [["t", "n"], ["a", 1], ["b", 2], ["c", 3], [None, 7]],
    "t,n\nok,1\nno,0\nTotal loss,1\n": [["t", "n"], ["ok", 1], ["no", 0], ["Total loss", 1]],
    # Cells
    '"t","u"\n"NA",NA\nNA,NAN\n': [["t", "u"], ["NA", None], [None, "NAN"]],
    "t,u\nNA,x\nDE,y\n": [["t", "u"], ["NA", "x"], ["DE", "y"]],
    '"code","n"\n"345.10",1\n"7",2\n': [["code", "n"], ["345.10", 1], ["7", 2]],
    '"p","n"\n"1.50","1"\n"2.25","2"\n"3","3"\n': [["p", "n"], [1.5, 1], [2.25, 2], [3, 3]],
    "price\n1.50\n1.5\n": [["price"], [1.5], [1.5]],
    "id\n1\n2\nA17\n": [["id"], ["1"], ["2"], ["A17"]],
    "user_id\n1\n2\nguest\n": [["user_id"], ["1"], ["2"], ["guest"]],
    "chr\n1\n2\nX\n": [["chr"], ["1"], ["2"], ["X"]],
    "film\nUp\n1917\nHer\n": [["film"], ["Up"], ["1917"], ["Her"]],
    "p\n$5\n$6\n": [["p"], ["$5"], ["$6"]],
    "a,b\n12E34,1e999\n5,6\n": [["a", "b"], ["12E34", "1e999"], ["5", "6"]],
    f"a,b\n{2**63},2024-01-02\n": [["a", "b"], [2**63, "2024-01-02"]],
    "ip\n192.168.100.200\n": [["ip"], ["192.168.100.200"]],
    'n,t\n"1,234",a\n"1,234,567",b\n': [["n", "t"], [1234, "a"], [1234567, "b"]],
    'n,p\n"1,234",0.5\n': [["n", "p"], [1234, 0.5]],
    "n,t\n1 234,a\n950,b\n": [["n", "t"], [1234, "a"], [950, "b"]],
    "a;b;c\n1,5;1.200;1.234,5\n": [["a", "b", "c"], [1.5, 1200, 1234.5]],
    "a;b\n0.5;1.125\n": [["a", "b"], [0.5, 1.125]],
    "a\tb\nx\t1.125\n": [["a", "b"], ["x", 1.125]],
}


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("content", ONE_READING)
def test_the_one_sensible_reading_needs_no_option(content):
    wanted = json.dumps(ONE_READING[content])
    assert table(read(content, "--strict")) == wanted
    assert table(read(content, "--override-buffer-size", 3)) == wanted
    assert table(ok("concat", "--from", "csv", stdin=content.encode())) == wanted
    assert ok("count", "a.csv").records == [len(ONE_READING[content]) - 1]


HEADLESS = [
    "5.2,rose\n4.8,tulip\n",
    "a.jpg,cat\nb.jpg,dog\n",
    "1.5,NA\n4.5,5\n",
    "ham,hello\nspam,buy\nham,bye\n",
    "2024-01-02,x\n2024-01-03,y\n",
    "img1.png\nimg2.png\n",
    "It was good.\nIt was bad.\n",
    "good time,1\nA film that was far too long.,0\n",
]
TWO_READINGS = [
    *((each, 2, "--no-header", each.count("\n")) for each in HEADLESS),
    ("t,\ngood,pos\nbad,neg\n", 2, "--skip-rows 0", [["t", "c1"], ["good", "pos"], ["bad", "neg"]]),
    ("t\nwell, ok\nno, not\n", 2, "--delimiter tab", [["t"], ["well, ok"], ["no, not"]]),
    ("Words\nen,de\ncat,Katze\n", 2, "--skip-rows 1", [["en", "de"], ["cat", "Katze"]]),
    ("a;b,c\nx;y,z\n", 2, "--delimiter ;", [["a", "b,c"], ["x", "y,z"]]),
    ("m,l\nkg,m2\n1,2\n3,4\n", 2, "--skip-rows 1 --columns m,l", [["m", "l"], [1, 2], [3, 4]]),
    ("m,t\nkg,\n1,a\n3,b\n", 4, "--skip-rows 1 --columns m,t", [["m", "t"], [1, "a"], [3, "b"]]),
    ("m,l\nA1,B1\n1,2\n3,4\n", 2, "--header", [["m", "l"], ["A1", "B1"], ["1", "2"], ["3", "4"]]),
    ("id,n\n1,5\n2,6\nTotal,11\n", 2, "--skip-footer 1", [["id", "n"], [1, 5], [2, 6]]),
    ("t,n\na,1\nb,2\nSum,3\n,\n", 2, "--skip-footer 1", [["t", "n"], ["a", 1], ["b", 2]]),
    ("t,n\na,1\nb,2\nSum,3\n", 2, "--skip-footer 0", 3),
    ("t,n\na,1\nb,2\nc,4\n,7\n", 2, "--skip-footer 1", 3),
    ("t,n\na,1\n,\nSource: us,\nMay,\n", 2, "--skip-footer 2", [["t", "n"], ["a", 1]]),
    ("t,n\na,1\nSource: us\n", 3, "--skip-footer 1", [["t", "n"], ["a", 1]]),
    ("a,b\n1,2\n,\n3,4\n", 2, "--blank-rows keep", [["a", "b"], [1, 2], [None, None], [3, 4]]),
    ("a,b\n1,2\n,\n3,4\n", 2, "--blank-rows skip", [["a", "b"], [1, 2], [3, 4]]),
    ('n\tt\n1\t"a\n2\t5"\n', 2, "--quote none", [["n", "t"], [1, '"a'], [2, '5"']]),
    ('n\tt\n1\t"a\n2\t5"\n', 2, '--quote "', [["n", "t"], [1, "a\n2\t5"]]),
    ("n\n1\n2\noops\n", 4, "--null oops", [["n"], [1], [2], [None]]),
    ("n\n#DIV/0!\n?\n1\n", 4, "--null #DIV/0! --null ?", [["n"], [None], [None], [1]]),
    ("n\n1.5\nabout 2\n3 kg\n", 4, "--cast n=string", [["n"], ["1.5"], ["about 2"], ["3 kg"]]),
    ("n\n4\n$5\n(6)\n", 4, "--cast n=string", [["n"], ["4"], ["$5"], ["(6)"]]),
    ('"a"\n"3.10"\n"3.1"\n', 4, "--cast a=string", [["a"], ["3.10"], ["3.1"]]),
    ("version\n3.10\n3.1\n", 4, "--cast version=float64", [["version"], [3.1], [3.1]]),
    ("t;n\na;12.000\nb;950\n", 4, "--decimal ,", [["t", "n"], ["a", 12000], ["b", 950]]),
    ('t,n\na,"6,718"\n', 4, "--decimal .", [["t", "n"], ["a", 6718]]),
    ('t,n\na,"12,5"\n', 4, "--decimal ,", [["t", "n"], ["a", 12.5]]),
    ("t,n\na,123 456\n", 4, "--cast n=string", [["t", "n"], ["a", "123 456"]]),
    ("t;n\na;1,5\nb;1.5\n", 4, "--cast n=string", [["t", "n"], ["a", "1,5"], ["b", "1.5"]]),
    ("a\tb\n1,5\t1.200\n", 4, "--decimal ,", [["a", "b"], [1.5, 1200]]),
]


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize(("content", "code", "options", "wanted"), TWO_READINGS)
def test_two_readings_are_refused_with_an_option_that_works(content, code, options, wanted):
    refusal = read(content, code=code)
    assert "a.csv: " in refusal.stderr and options.split()[0] in refusal.stderr
    assert code == 3 or not refusal.stdout
    read(content, "-o", "a.parquet", code=code)
    assert not Path("a.parquet").exists()
    with pytest.raises(dscli.DscliError, match=options.split()[0]):
        list(dscli.read("a.csv"))
    for size in (3, 999):
        result = read(content, *options.split(), "--override-buffer-size", size)
        if isinstance(wanted, int):
            assert len(result.records) == wanted
        else:
            assert table(result) == json.dumps(wanted)


def test_options_do_not_hide_another_doubt():
    assert "--decimal" in read("t;n\na;12.000\n", "--cast", "n=int64", code=4).stderr
    assert "'1.5' is no number" in read("t;n\na;1.5\n", "--decimal", ",", code=4).stderr
    assert "--no-header" in read("cat,Katze\ndog,Hund\n", "--columns", "a,b", code=2).stderr
    assert len(read("a.jpg,0\nb.jpg,1\n", "--columns", "a,b").records) == 2


def test_a_refused_column_stops_only_what_uses_cells():
    read("n,t\n1,a\n2,b\noops,c\n", code=4)
    assert ok("count", "a.csv").records == [3]
    assert ok("take", "a.csv", "-n", 1, "--fields", "t").records == [{"t": "a"}]
    for words in (["filter", "--where", "n > 1"], ["shuffle"], ["inspect"], ["sort", "--by", "t"]):
        assert "line 4: field 'n': 'oops'" in run(*words, "a.csv", code=4).stderr


def test_files_share_their_columns_but_each_has_its_decimal_mark():
    Path("b.csv").write_text("t,n\nx,1.5\ny,2\n")
    found = read("t;n\nz;2,5\n", "b.csv").records
    assert [each["n"] for each in found] == [2.5, 1.5, 2]
    result = read("t,n\nz,oops\n", "b.csv", code=4)
    assert "a.csv: line 2" in result.stderr and not result.stdout


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@pytest.mark.parametrize(
    "rows",
    [
        [["t"], ["1"], ["2"], ["oops"]],
        [["t", "n"], ["a", 1], ["b", 2], ["Total", 3]],
        [["t", "n"], ["a", 1], ["b", 2], ["c", 3], [None, 6]],
        [["t", "u"], ["a", "b"], ["t", "u"]],
        [["a.jpg", "5"], ["b.jpg", 6]],
        [["t", "u"], ["a", "b\nc\td"]],
        [["t", "u"], [None, None], ["a", "b"]],
        [["t", " u"], ["a", " b"]],
    ],
)
def test_what_is_written_is_never_in_doubt(inline, rows, suffix):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    inline.jsonl("in.jsonl", records)
    inline(f"concat in.jsonl -o a.{suffix}")
    assert inline(f"concat a.{suffix}").records == records


@pytest.mark.parametrize(
    ("stored", "record", "code"),
    [
        ("n\n1\n\n", {"n": 2}, 4),
        ("n\n1\n\n3\n", {"n": 2}, 0),
        ("a,b\n1,2\n,\n", {"a": 3, "b": 4}, 4),
        ("a,b\nx,2\n,\n", {"a": "y", "b": 4}, 0),
        ('"a","b"\n"x",2\n', {"a": "NA", "b": 4}, 4),
        ('"a","b"\n"x",2\n', {"a": "y", "b": 4}, 0),
        ("a,b,\nx,2,\n", {"a": "y", "b": 4}, 2),
    ],
)
def test_an_append_changes_the_reading_of_no_row(stored, record, code):
    before = read(stored).records
    run("concat", "--append", "-o", "a.csv", stdin=json.dumps(record), code=code)
    assert ok("concat", "a.csv").records == before + [record] * (not code)


@pytest.mark.slow
def test_wide_tables_type_their_columns_together(inline):
    cells = [["1", "NA"], ["a", ""], ["TRUE", "false"], ["1,5", "2"], ["007", "1"]] * 1000
    values = [[1, None], ["a", None], [True, False], [1.5, 2], ["007", "1"]] * 1000
    names = [f"n{at}" for at in range(len(cells))]
    content = "".join(";".join(row) + "\n" for row in [names, *zip(*cells, strict=True)])
    records = [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
    assert read(content).records == records
    inline("concat a.csv -o b.csv")
    assert inline("concat b.csv").records == records
    assert "the limit is 100,000 columns" in read("a," * 100_000 + "a\n", code=3).stderr


@pytest.mark.parametrize("name", ["csv", "text", "jsonl"])
def test_an_encoding_without_a_mark_is_named_and_never_guessed(name):
    content = '{"t":"é"}\n' if name == "jsonl" else "text\né\n"
    for encoding in ("utf-16-le", "utf-16-be", "cp1252"):
        Path("a").write_bytes(content.encode(encoding))
        assert "--encoding" in run("concat", "a", "--from", name, code=3).stderr
        found = ok("concat", "a", "--from", name, "--encoding", encoding).records
        assert list(found[-1].values()) == ["é"]
