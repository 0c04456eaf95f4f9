"""The manual is short, and its examples run. tests/judges and tests/reference run a few pages."""

import json
import re
from importlib.util import find_spec

import pytest

from support import manual
from support.hub import Hub
from support.manual import PAGES

FOR_CONTRIBUTORS = ("contributing", "architecture.md", "kernel.md")
FOR_USERS = [page for page in PAGES if not set(FOR_CONTRIBUTORS) & set(page.parts[-2:])]


def test_pages_for_users_have_at_most_20000_words():
    words = {manual.name_of(page): len(page.read_text().split()) for page in FOR_USERS}
    assert sum(words.values()) <= 20_000, words


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_no_example_is_hidden_from_the_runner(page):
    seen = r"(?ms)^```.*?^```$|^ +<!-- not run: [^\n]*\n +```.*?```$"
    prose = re.sub(seen, "", page.read_text())
    assert "```" not in prose and not re.search(r"\n\n {4}", prose)


def test_few_examples_are_not_run():
    blocks = [block for page in FOR_USERS for block in manual.blocks(page)]
    assert sum(not block.runs for block in blocks) <= len(blocks) / 20


@pytest.fixture
def remote_data(s3, web, monkeypatch, tmp_path):
    """The bucket and the Hub's dataset that the guide to scale names, on loopback."""
    s3.client.create_bucket(Bucket="my-bucket")
    card = "---\nconfigs:\n- {config_name: en, data_dir: en}\n---\n"
    review = json.dumps({"text": "Does what it says.", "stars": 5})
    with Hub(web).running() as hub:
        for ref in ("main", "v2"):
            hub.push("my-team/reviews", {"README.md": card, "en/test.jsonl": review}, ref)
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / ".hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield


@pytest.mark.slow
@pytest.mark.parametrize("page", manual.pages_for(None), ids=manual.name_of)
def test_a_page_prints_what_it_shows(page, tmp_path, request):
    examples = "".join(block.text for block in manual.blocks(page) if block.runs)
    if "array_record" in examples and not find_spec("array_record"):
        pytest.skip("array_record needs Python 3.11")
    if re.search(r"\w://", examples):
        request.getfixturevalue("remote_data")
    manual.check(page, tmp_path)


WRONG = {
    "-2\n+1": "```console\n$ echo 1\n2\n```\n",
    "exit 1: false": "```console\n$ false\n```\n",
    "exit 5: dscli": "```console\n$ dscli count absent.jsonl\n```\n",
    "exit 1: set": "```sh\nfalse\ntrue\n```\n",
    "-3\n+1": "```python\nprint(1)\n```\n\n```text\n3\n```\n",
    "no text block": "```python\nprint(1)\n```\n",
    "neither runs": "```yaml\na: 1\n```\n",
    "FileNotFoundError": "```sh\ncd sample_data\n```\n```python\nopen('page.md')\n```\n",
}


@pytest.mark.parametrize("complaint", WRONG)
def test_the_runner_notices(complaint, tmp_path, monkeypatch):
    monkeypatch.delenv("UPDATE_MANUAL", raising=False)
    monkeypatch.setattr(manual, "name_of", str)
    (page := tmp_path / "page.md").write_text(WRONG[complaint])
    with pytest.raises(AssertionError, match=re.escape(complaint)):
        manual.check(page, tmp_path)
