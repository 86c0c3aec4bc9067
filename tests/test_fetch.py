import gzip
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from higgs_tune.data import fetch
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions

ROWS = np.column_stack([np.arange(300) % 2, np.random.default_rng(0).normal(size=(300, 28))])
HIGGS = gzip.compress("".join(",".join(f"{value:.18e}" for value in row) + "\n" for row in ROWS).encode())
NAMES = ["EventId", *(f"DER_{at}" for at in range(29)), "PRI_jet_num", "Weight", "Label", "KaggleSet", "KaggleWeight"]
ATLAS_ROWS = [NAMES, *([str(at), *[str(at / 7)] * 30, "0.5", "sb"[at % 2], "t", "2"] for at in range(40))]
BODIES = {
    "/higgs": HIGGS,
    "/atlas": gzip.compress("".join(",".join(row) + "\n" for row in ATLAS_ROWS).encode()),
    "/cut": HIGGS[:-200],
    "/page": b"<html>Please sign in</html>",
    "/other": gzip.compress(gzip.decompress(HIGGS).replace(b"1.0", b"0.0", 1)),
    "/short": gzip.compress(b"".join(gzip.decompress(HIGGS).splitlines(True)[:200])),
}


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in BODIES else 404)
            self.end_headers()
            self.wfile.write(BODIES.get(self.path, b""))

    monkeypatch.setenv("HIGGS_TUNE_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(
        fetch.SETS, "higgs", replace(fetch.SETS["higgs"], rows=300, sha256=hashlib.sha256(HIGGS).hexdigest())
    )
    monkeypatch.setitem(fetch.SETS, "atlas", replace(fetch.SETS["atlas"], rows=40))
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_fetched_set_is_found_by_name_and_never_shortened(server, cli):
    assert "higgs-tune fetch higgs" in cli("sweep", "xgb", "--data", "higgs", ok=False).err
    for options, rows in ((["--rows", 100], 100), ([], 300), (["--rows", 10], 300)):
        cli("fetch", "higgs", "--url", f"{server}/higgs", *options)
        assert np.array_equal(load_events(DataOptions(("higgs",))).x, ROWS[:rows, 1:].astype(np.float32))
    cli("fetch", "atlas", "--url", f"{server}/atlas")
    assert load_events(DataOptions(("atlas",))).x.shape == (40, 30)


@pytest.mark.parametrize("path", ["cut", "page", "other", "short", "absent", "atlas"])
def test_a_broken_download_leaves_nothing(server, cli, tmp_path, path):
    assert "nothing was stored" in cli("fetch", "higgs", "--url", f"{server}/{path}", ok=False).err
    assert not list(tmp_path.iterdir())
