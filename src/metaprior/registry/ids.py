"""The ids that are made for rows which come with none. Registries hold them, so none may change."""

import re
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metaprior.registry.contents import as_text
from metaprior.tables.labels import folded, text_of

_DIGEST = re.compile(r"s[0-9a-f]{12}(-\d+)?")


def is_digest(key: str) -> bool:
    """Whether an id was made from its row's cells."""
    return bool(_DIGEST.fullmatch(key))


def is_made(key: str, study: object) -> bool:
    """Whether a key is one that its row's cells, or its `study` cell, would have given it."""
    if study is None:
        return is_digest(key)
    return is_digest(key) or folded(study) in (key, re.sub(r"-\d+$", "", key))


def ids_for(cells: dict[str, Sequence[Any]], count: int) -> list[str]:
    """A row with no id is named for its `study`, or else for its content, so that the same file
    gives the same ids each time. A repeat gets -2, -3 and so on."""
    ids = [given and given.strip() for given in cells.get("id", [None] * count)]
    if all(ids):
        return ids
    by_name = {folded(name): column for name, column in cells.items() if name != "id"}
    if not any(ids) and "study" not in by_name:
        digests = _digests(by_name)
        if len(set(digests)) == count:
            return digests
    studies = as_text(by_name.get("study", [None] * count))
    made = [study and study.strip() for study in studies]
    if not all(given or study for given, study in zip(ids, made, strict=True)):
        made = [study or digest for study, digest in zip(made, _digests(by_name), strict=True)]
    taken, repeats = {folded(given) for given in ids if given}, Counter[str]()
    for row, stem in enumerate(made):
        while not ids[row]:
            key = folded(stem)
            repeats[key] += 1
            suffix = "" if repeats[key] == 1 else f"-{repeats[key]}"
            if key + suffix not in taken:
                taken.add(key + suffix)
                ids[row] = f"{stem}{suffix}"
    return ids


def _digests(by_name: dict[str, Sequence[Any]]) -> list[str]:
    parts = []
    for name, column in sorted(by_name.items()):
        codes, cells = pd.factorize(np.array(column, dtype=object))
        spelling = folded if str in set(map(type, cells)) else text_of
        # The last word serves the code -1, which is a blank cell.
        words = [*(f"{name}\0{spelling(cell)}\0".encode() for cell in cells), b""]
        parts.append(pa.array(words, pa.large_binary()).take(codes % len(words)))
    contents = pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))
    return ["s" + blake2b(content, digest_size=6).hexdigest() for content in contents.to_pylist()]
