import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import soundfile


def run_board(folder, *options):
    soundfile.write(folder / "sound.wav", np.zeros(800), 8000)
    script = "from sensors_agent.esp32.virtual.program import main; main()"
    options = ["--state", folder, "--source", folder / "sound.wav", *options]
    return subprocess.run([sys.executable, "-c", script, *options], capture_output=True, text=True)


def test_damaged_settings_are_named(tmp_path):
    (tmp_path / "settings.json").write_text('{"server": ')
    ended = run_board(tmp_path)
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"escnas-virtual-esp32: {tmp_path}/settings.json is damaged")


def test_the_reason_for_stopping_is_the_last_that_it_prints(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            time.sleep(1)  # by when it is listening
            self.send_error(400)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        ended = run_board(tmp_path, f"--server=http://127.0.0.1:{server.server_port}", "--enrol=A")
    assert ended.stderr.splitlines()[-1].startswith("escnas-virtual-esp32: Cannot enrol with")
