"""The tutorial on related species shows what its code prints."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "offspring.md"


def figures(text):
    return [round(100 * float(figure)) for figure in re.findall(r"-?\d\.\d+(?![\d%])", text)]


def test_its_figures(capsys):
    names, page = {}, PAGE.read_text(encoding="utf-8")
    for code, shown in re.findall(r"(?s)```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page):
        exec(code, names)
        # A figure on the edge between two roundings may fall either way.
        assert figures(capsys.readouterr().out) == pytest.approx(figures(shown), abs=1)
    assert names["studies"][["article", "species"]].nunique().tolist() == [125, 120]
