import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from advgraph.patches.networks.hub import DINOV2, REVISIONS

PROGRAM = """
import time
time.sleep = lambda _: None  # the hub's waits between retries
from advgraph.core.errors import InputError
from advgraph.patches.networks.hub import DINOV2, model_folder
try:
    model_folder(DINOV2)
except InputError as error:
    print(error)
"""


class Unreliable(BaseHTTPRequestHandler):
    """As a hub it promises a file and hangs up. As a proxy it refuses."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", REVISIONS[DINOV2])
        self.end_headers()

    do_GET = do_HEAD

    def do_CONNECT(self):
        self.send_error(403)


def download(handler, home, proxied=False, **settings):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"127.0.0.1:{server.server_port}"
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HF_") and not name.lower().endswith("_proxy")
    }
    environment |= {"HF_HOME": str(home), "HF_ENDPOINT": f"http://{address}", **settings}
    if proxied:
        environment |= {"HF_ENDPOINT": f"https://{address}", "HTTPS_PROXY": f"http://{address}"}
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    server.shutdown()
    server.server_close()
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize("proxied", [False, True], ids=["cut off", "refused by a proxy"])
def test_a_failed_download_gives_a_clear_message(proxied, tmp_path):
    said = download(Unreliable, tmp_path, proxied)
    assert f"{DINOV2} is not in the Hugging Face cache and could not be" in said
    assert not list(tmp_path.rglob("snapshots/*/*"))


def test_a_download_works_under_a_timeout_of_years(tmp_path):
    class Mirror(Unreliable):
        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(bytes(1000))

    assert download(Mirror, tmp_path, HF_HUB_ETAG_TIMEOUT="1500000000") == ""
    assert len(list(tmp_path.rglob("snapshots/*/*"))) == 2
