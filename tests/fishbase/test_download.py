"""Every download here is from a server that the test starts on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import metaprior as mp
from metaprior.fishbase import snapshot


@pytest.fixture(autouse=True)
def no_proxy_or_waiting(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(snapshot, "BACKOFF", 0)


@pytest.fixture
def server(folder):
    """Serves the made-up release. `faults` lists what goes wrong with each request for popll."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.paths.append(self.path)
            name = self.path.rpartition("/")[2]
            fault = served.faults.pop(0) if served.faults and "popll" in name else None
            content = b"<html>Sign in</html>" if fault == "page" else (folder / name).read_bytes()
            if fault == "silent":
                done.wait()
            if fault in ("silent", "dropped"):
                return
            self.send_response(fault if isinstance(fault, int) else 200)
            if fault != "cut, no length":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(
                content[:100] if fault in ("cut", "cut, no length", "stall") else content
            )
            if fault == "stall":
                done.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.paths, served.faults = [], []
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        done.set()
        served.shutdown()


def test_a_release_is_fetched_by_its_number_through_passing_faults(
    server, imported, monkeypatch, capsys
):
    layout = snapshot.PUBLISHED.removeprefix("https://data.source.coop")
    monkeypatch.setattr(snapshot, "PUBLISHED", server.url + layout)
    server.faults += [503, "dropped"]
    mp.fishbase.import_release(release="25.04")
    assert server.paths.count("/cboettig/fishbase/fb/v25.04/parquet/popll.parquet") == 3
    assert mp.Registry().contents("fishbase-lm").rows == imported.contents("fishbase-lm").rows
    assert mp.Registry().head("fishbase-lm").metadata.version == "25.04"
    assert "popgrowth.parquet" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("silent", "timed out after 0.3 s"),
        ("stall", "timed out after 0.3 s"),
        (403, "answered 403"),
        (404, "answered 404"),
        (500, "the server failed"),
        ("cut", "cut short"),
        ("cut, no length", "cut short"),
        ("page", "is not FishBase's table"),
    ],
)
def test_a_failed_download_leaves_the_registry_unchanged(fault, message, server, registry):
    server.faults += [fault] * 20
    before = registry.path.read_bytes()
    timeout = 0.3 if fault in ("silent", "stall") else 30
    with pytest.raises(mp.MetapriorError, match=message):
        mp.fishbase.import_release(f"{server.url}/v02.02/", registry=registry, timeout=timeout)
    assert registry.path.read_bytes() == before


def test_a_refused_connection():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(mp.MetapriorError, match="connection was refused"):
            mp.fishbase.import_release(f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert not mp.Registry().path.exists()
