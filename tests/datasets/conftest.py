"""A web server on this machine, so that no test of a download leaves it."""

import http.server
import threading

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        self.server.requests.append(name)
        if name not in self.server.files:
            return self.send_error(404)
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) * (2 if self.server.fault else 1)))
        self.end_headers()
        self.wfile.write(body)
        if self.server.fault == "stall":
            self.server.done.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves `server.files` at `server.url`, with an empty cache in `server.cache`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.fault, server.done = {}, [], None, threading.Event()
        server.url, server.cache = f"http://127.0.0.1:{server.server_port}/", tmp_path / "home" / "datasets"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()
