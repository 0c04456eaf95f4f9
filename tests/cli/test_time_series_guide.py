import re

import pytest

from cli import test_recipes


@pytest.mark.slow
def test_the_guide_prints_what_it_shows(cli, monkeypatch, capsys):
    test_recipes.test_the_recipes_print_what_the_page_shows(cli, "time-series.md")
    page = (test_recipes.ROOT / "docs" / "time-series.md").read_text()
    (program,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli / "cache"))
    exec(program, {})
    assert capsys.readouterr().out == program.rpartition("  # ")[2]


@pytest.mark.slow
def test_the_page_on_batching_does(cli):
    test_recipes.test_the_recipes_print_what_the_page_shows(cli, "batching.md")
