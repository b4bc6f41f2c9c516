"""Results as plain text for a terminal, and as HTML for a notebook, from one list of parts."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from metaprior.common.number_formats import table_figure


@dataclass(frozen=True)
class Lines:
    """Lines that are shown as they are, under a heading."""

    heading: str
    lines: Sequence[str]


type Part = str | Lines | pd.DataFrame


class Displayed:
    """A class that gives its `_parts`, a title first, prints and shows itself."""

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, self._parts()))

    def _repr_html_(self) -> str:
        title, *rest = self._parts()
        body = f"<p><strong>{_broken(str(title))}</strong></p>{''.join(map(_html, rest))}"
        # These classes keep a notebook from typesetting a label like $x_$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _text(part: Part) -> str:
    if isinstance(part, pd.DataFrame):
        return part.to_string(float_format=table_figure)
    if isinstance(part, Lines):
        return "\n".join([part.heading, *(f"  {line}" for line in part.lines)])
    return "\n".join(
        textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
        for line in part.splitlines()
    )


def _html(part: Part) -> str:
    if isinstance(part, pd.DataFrame):
        return part.to_html(float_format=table_figure, border=0)
    if isinstance(part, Lines):
        return f"<p>{escape(part.heading)}</p><pre>{escape('\n'.join(part.lines))}</pre>"
    return f"<p>{_broken(part)}</p>"


def _broken(text: str) -> str:
    return escape(text).replace("\n", "<br>")
