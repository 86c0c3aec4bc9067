"""The simulated inputs. They share no generator with the inputs that the product was tuned on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.datasets import make_classification


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    features: int
    signal: float
    weighted: bool

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.features}, {self.signal:.1%} signal" + ", weighted" * self.weighted

    @property
    def options(self) -> list[str]:
        return ["--weight=weight"] * self.weighted

    def file(self, work: Path, kind: str = "parquet") -> Path:
        path = work / f"{self.name}.{kind}"
        if not path.exists():
            if kind == "parquet":
                pq.write_table(self._simulate(), path)
            else:
                with pa.output_stream(path) as stream:
                    pyarrow.csv.write_csv(pq.read_table(self.file(work)), stream)
        return path

    def _simulate(self) -> pa.Table:
        shape = {"n_informative": min(self.features - 1, 12), "n_redundant": 0, "n_clusters_per_class": 3}
        x, y = make_classification(
            self.rows, self.features, **shape, weights=[1 - self.signal], flip_y=0, class_sep=0.8, random_state=7
        )
        x[:, ::4] = np.exp(x[:, ::4] / 2)  # long tails, as energies have
        columns = {f"x{at}": column for at, column in enumerate(x.T.astype("f4"))} | {"label": y.astype("i1")}
        weight = np.random.default_rng(7).lognormal(0, 0.5, self.rows).astype("f4")
        return pa.table(columns | ({"weight": weight} if self.weighted else {}))


SMALL = Table("small", 2_000, 12, 0.5, False)
WIDE = Table("wide", 5_000, 300, 0.05, True)
MIDDLE = Table("middle", 60_000, 40, 0.1, True)
LONG = Table("long", 1_000_000, 5, 0.001, False)
TABLES = (SMALL, WIDE, MIDDLE, LONG)
