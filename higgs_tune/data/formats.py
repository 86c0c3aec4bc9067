"""Identifies a file's format by its content, and opens it as a stream of decompressed bytes."""

import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

_HEAD_BYTES = 1 << 16
_COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\x00",
}
# Each signature includes a byte that text lacks, so a CSV header such as `root,PAR1` matches none.
_FORMAT_SIGNATURES = {
    "Parquet": rb"PAR[1E][\x00-\x08\x0e-\x1f]",
    "Arrow": rb"ARROW1\x00\x00|\xff\xff\xff\xff",
    "ROOT": rb"root\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "Excel": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "Feather 1": rb"FEA1\x00",
    "HDF5": rb"\x89HDF\r\n\x1a\n",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "SQLite": rb"SQLite format 3\x00",
    "tar": rb"(?s:.{257})ustar[\x00 ]",
    "ARFF": rb"(\xef\xbb\xbf)?(\s|%[^\n]*+\n)*+(?i:@relation)\s",
    "LIBSVM": rb"(#[^\n]*+\n)*+([-+.\de]+ *\r?\n)*+[-+.\de]+( +(qid|\d+):[-+.\de]+)+[ \t]*(#|\r?\n|$)",
    "JSON": rb"\s*(\[\s*)?\{\s*\"",
}
TEXT = "text"


def open_file(path: Path) -> pa.NativeFile:
    """Open `path` by its bytes: Arrow takes a string with a colon for a URI, and fails on one that is not UTF-8."""
    return pa.OSFile(os.fsencode(path))


def _match_signature(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head)), None)


def detect_compression(path: Path) -> str | None:
    with path.open("rb") as file:
        return _match_signature(_COMPRESSION_SIGNATURES, file.read(16))


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    compression = detect_compression(path)
    with lzma.open(path) if compression == "xz" else pa.input_stream(open_file(path), compression) as stream:
        yield stream


def detect_format(path: Path) -> str:
    """Return the name of the format that `path` holds once decompressed, or `TEXT`."""
    with open_decompressed(path) as stream:
        return _match_signature(_FORMAT_SIGNATURES, stream.read(_HEAD_BYTES)) or TEXT
