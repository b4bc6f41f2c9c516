"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from pathlib import Path

import metaprior as mp
from metaprior.formula.observations.left_sides import KINDS

SOURCE = Path(mp.__file__).parent
OBSERVATIONS = SOURCE / "formula" / "observations"


def test_only_the_observations_know_their_kinds():
    names = "|".join({base.__name__ for kind in KINDS for base in kind.__mro__[:-3]})
    asks = re.compile(rf"^({names})$|kind == .(binomial|poisson)")
    found = [
        path.name
        for path in SOURCE.rglob("*.py")
        if OBSERVATIONS not in path.parents
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Compare | ast.Name | ast.alias) and asks.search(ast.unparse(node))
    ]
    assert found == []


def test_each_file_of_inference_opens_with_its_formula():
    for path in (SOURCE / "inference").rglob("*.py"):
        text = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))
        assert re.search(r" = |~|∝|p\(.*\|| / |sum over|sqrt\(|\^-1", text), path.name
