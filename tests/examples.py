"""Runs the examples in docstrings. A method's example goes on from its class's."""

import doctest
import inspect
from functools import cached_property

import numpy as np
import pandas as pd

import metaprior as mp

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def public_members(cls, kinds=(staticmethod, classmethod)):
    """By name, the methods that users can call, with the inherited ones."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("metaprior."):
            found |= {name: member for name, member in vars(base).items() if name[0] != "_"}
    return {
        name: getattr(cls, name)
        for name, member in found.items()
        if inspect.isfunction(member) or isinstance(member, kinds)
    }


def run_examples(item):
    """Those of a function, or of a class and its methods. Each must have one."""
    names = _run(item, {"mp": mp, "np": np, "pd": pd})
    if inspect.isclass(item):
        for method in public_members(item).values():
            _run(method, dict(names))
        for name, member in public_members(item, (property, cached_property)).items():
            assert member.__doc__, f"{item.__name__}.{name} has no docstring."


def _run(item, names):
    text, name = inspect.getdoc(item) or "", item.__qualname__
    assert "Examples:\n    >>> " in text, f"{name} has no example."
    test, report = doctest.DocTestParser().get_doctest(text, names, name, None, 0), []
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    failed = runner.run(test, out=report.append, clear_globs=False).failed
    assert not failed, "".join(report)
    return test.globs
