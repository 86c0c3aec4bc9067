"""Downloads of the public sets into the user's cache, stored as Parquet."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from higgs_tune.data.names import HIGGS_FEATURES
from higgs_tune.errors import InputError
from higgs_tune.files import replacing


@dataclass(frozen=True)
class PublicSet:
    url: str
    rows: int
    credit: str
    columns: int
    types: dict[str, pa.DataType]
    has_header: bool
    sha256: str | None = None


SETS = {
    "higgs": PublicSet(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/00280/HIGGS.csv.gz",
        11_000_000,
        "Baldi, Sadowski and Whiteson, 2014; UCI Machine Learning Repository, data set 280; CC BY 4.0",
        29,
        dict.fromkeys(("label", *HIGGS_FEATURES), pa.float32()),
        has_header=False,
        sha256="ea302c18164d4e3d916a1e2e83a9a8d07069fa6ebc7771e4c0540d54e593b698",
    ),
    "atlas": PublicSet(
        "https://opendata.cern.ch/record/328/files/atlas-higgs-challenge-2014-v2.csv.gz",
        818_238,
        "ATLAS Collaboration, 2014; CERN Open Data, record 328; CC0",
        35,
        {"EventId": pa.int64(), "Weight": pa.float64(), "Label": pa.string()},
        has_header=True,
    ),
}
OnProgress = Callable[[int, int], None]  # rows read, rows wanted


def cache_path(name: str) -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("HIGGS_TUNE_CACHE") or user_cache_path("higgs-tune")) / f"{name}.parquet"


def cached(name: str) -> Path:
    if not (path := cache_path(name)).is_file():
        raise InputError(f"no such file: {name}; download the public set with `higgs-tune fetch {name}`")
    return path


def fetch(name: str, rows: int | None, url: str | None, on_progress: OnProgress) -> tuple[Path, int]:
    """Store the first `rows` rows, or all. A cached copy that is at least as long is kept."""
    import requests
    import urllib3

    public, path = SETS[name], cache_path(name)
    url, wanted = url or public.url, min(rows or public.rows, public.rows)
    if path.is_file() and (held := pq.read_metadata(path).num_rows) >= wanted:
        return path, held
    faults = (requests.RequestException, urllib3.exceptions.HTTPError, EOFError, zlib.error, gzip.BadGzipFile)
    try:
        with replacing(path) as partial, requests.get(url, stream=True, timeout=60) as response, ExitStack() as stack:
            response.raise_for_status()
            stream, writer, done = _Hashed(response.raw), None, 0
            for batch in _batches(stream, public):
                if wanted < public.rows:
                    batch = batch[: wanted - done]
                writer = writer or stack.enter_context(pq.ParquetWriter(partial, batch.schema))
                writer.write_batch(batch)
                done += len(batch)
                on_progress(done, wanted)
                if done == wanted < public.rows:
                    break
            if done != wanted:
                raise InputError(f"{url} holds {done:,} rows, not {wanted:,}; nothing was stored")
            if wanted == public.rows and public.sha256 not in (None, stream.digest.hexdigest()):
                raise InputError(f"{url} does not match the published SHA-256; nothing was stored")
    except (*faults, pa.ArrowInvalid) as error:
        raise InputError(f"the download of {url} failed, and nothing was stored: {error}") from None
    return path, done


class _Hashed(BufferedIOBase):
    def __init__(self, stream: Any) -> None:
        self.stream, self.digest = stream, hashlib.sha256()

    def read(self, size: int | None = -1) -> bytes:
        self.digest.update(data := self.stream.read(size))
        return data


def _batches(stream: _Hashed, public: PublicSet) -> Iterator[pa.RecordBatch]:
    import pyarrow.csv

    names = None if public.has_header else list(public.types)
    types = dict(public.types)
    with gzip.GzipFile(fileobj=stream) as text:  # type: ignore[call-overload]
        names = names or text.readline().decode(errors="replace").strip().split(",")
        if len(names) != public.columns or not types.keys() <= set(names):
            raise pa.ArrowInvalid("its columns are not the published ones")
        types |= {name: pa.float32() for name in names if name.startswith(("DER_", "PRI_"))}
        # Whole lines at a time: Arrow's own stream would read far past the rows that are wanted.
        while lines := text.readlines(1 << 23):
            yield from pyarrow.csv.read_csv(
                pa.py_buffer(b"".join(lines)),
                pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
                convert_options=pyarrow.csv.ConvertOptions(column_types=types),
            ).to_batches()
