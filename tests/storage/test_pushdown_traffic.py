"""A job that needs one column of a corpus, or a few of its row groups, fetches little else."""

import io
import random
from collections import Counter

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 4000
IDS = [f"urn:{at:032x}" for at in range(ROWS)]
SOURCES = [f"source{at % 7}" for at in range(ROWS)]


@pytest.fixture(scope="module", params=["pyarrow", "polars"])
def corpus(request):
    draw, file = random.Random(0), io.BytesIO()
    texts = [draw.randbytes(draw.randint(200, 1800)).hex() for _ in range(ROWS)]
    table = pa.table({"text": texts, "id": IDS, "source": SOURCES, "number": range(ROWS)})
    if request.param == "polars":
        pl.from_arrow(table).write_parquet(file, row_group_size=200)
    else:
        pq.write_table(table, file, row_group_size=200)
    return file.getvalue()


@pytest.fixture
def job(inline, web, corpus):
    def run(command, *words):
        web.files["web.parquet"] = corpus
        result = inline(command, f"{web.url}/web.parquet", *words)
        share = sum(web.sent) / len(corpus)
        print(f"{command}: {share:.3f} of the file, {len(web.requests)} requests")
        assert share < 0.25
        return result

    return run


def test_count_by_a_field(job):
    groups = job("count", "--by", "source", "--json").records[0]["groups"]
    assert {each["key"]: each["records"] for each in groups} == Counter(SOURCES)


def test_select_a_field(job):
    assert job("select", "--keep", "id").records == [{"id": each} for each in IDS]


@pytest.mark.parametrize("test", [f"'{IDS[1100]}' <= id < '{IDS[1500]}'", "1100 <= number < 1500"])
def test_filter_a_range(job, test):
    assert [each["id"] for each in job("filter", "--where", test).records] == IDS[1100:1500]
