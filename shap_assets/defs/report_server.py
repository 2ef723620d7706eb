"""Serve some reports, and nothing else, on loopback, until the process that started this ends.

python -m shap_assets.defs.report_server PORT FILE...
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def serve(port: int, files: dict[str, Path]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            file = files.get(self.path)
            local = self.headers.get("Host", "").partition(":")[0] in ("127.0.0.1", "localhost")
            if not (local and file and file.is_file()):
                self.send_error(404, "There is no report here yet: refresh the project")
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(file.read_bytes())

        def log_message(self, *_: Any, **__: Any) -> None:
            """Keep the terminal quiet."""

    parent = os.getppid()
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{port}", flush=True)
        server.timeout = 0.5
        while os.getppid() == parent:
            server.handle_request()


if __name__ == "__main__":
    serve(int(sys.argv[1]), {f"/{Path(name).name}": Path(name) for name in sys.argv[2:]})
