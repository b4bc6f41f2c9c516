"""The registry against pandas writing to SQLite, and one row's cost as revisions pile up."""

import itertools
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.harness import duration, print_table, seconds
from metaprior.user_registry import Registry

FORMULA = "est(lm, se) ~ 1 + (1|series)"


def studies(count, first=0):
    rng = np.random.default_rng(first)
    return pd.DataFrame(
        {
            "id": [f"s{number}" for number in range(first, first + count)],
            "lm": rng.lognormal(3, 0.2, count).round(2),
            "se": rng.uniform(0.1, 2, count).round(3),
            "n": rng.integers(10, 2000, count),
            "sex": rng.choice(["female", "male"], count),
            "series": [f"series {number}" for number in rng.integers(0, 5000, count)],
        }
    )


def bulk(folder):
    paths = (folder / f"{number}.sqlite" for number in itertools.count())
    table, file = studies(100_000), folder / "studies.csv"

    def with_pandas():
        with closing(sqlite3.connect(next(paths))) as db:
            pd.read_csv(file).to_sql("studies", db, index=False)

    def with_registry():
        Registry(next(paths)).add("studies", file, formula=FORMULA)

    rows = []
    for label, frame in {"with ids": table, "without ids": table.drop(columns="id")}.items():
        frame.to_csv(file, index=False)
        peer, own = seconds(with_pandas), seconds(with_registry)
        rows.append([label, duration(own), duration(peer), f"{own / peer:.1f}"])
    print_table(["100,000 rows from CSV", "Registry.add", "read_csv and to_sql", "Ratio"], rows)


def one_row(folder):
    registry, times = Registry(folder / "history.sqlite"), []
    registry.add("studies", studies(50, first=10**6), formula=FORMULA)
    for number in range(1050):
        row = studies(1, first=number)
        start = time.perf_counter()
        registry.add("studies", row)
        times.append(time.perf_counter() - start)
    rows = [[f"{at:,}", duration(median(times[at : at + 50]))] for at in (1, 100, 1000)]
    print_table(["Revisions so far", "Adding one row"], rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        bulk(Path(folder))
        one_row(Path(folder))


if __name__ == "__main__":
    main()
