"""Stands in for systemctl and journalctl, because systemd cannot be booted inside a test.

It runs the real unit file with its drop-ins: User, WorkingDirectory, ExecStart, Restart and the
notify socket. It applies none of the sandboxing. `supervise` is its own background process.
"""

import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

RUN = Path("/run/stand-in")
LOADED, STATUS, SUPERVISOR, JOURNAL = (RUN / name for name in ("unit", "status", "pid", "journal"))
NOTIFY = str(RUN / "notify")


def reload():
    files = [*Path("/etc/systemd/system").glob("escnas-agent.service")]
    files += Path("/run/systemd/system/escnas-agent.service.d").glob("*.conf")
    lines = [line for file in files for line in file.read_text().splitlines() if "=" in line]
    LOADED.write_text(json.dumps(dict(line.split("=", 1) for line in lines)))


def status():
    return json.loads(STATUS.read_text()) if STATUS.exists() else {"ActiveState": "inactive"}


def publish(**fields):
    (RUN / "draft").write_text(json.dumps(status() | fields))
    (RUN / "draft").replace(STATUS)


def supervise():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Path(NOTIFY).unlink(missing_ok=True)
    messages = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    messages.bind(NOTIFY)
    Path(NOTIFY).chmod(0o666)
    while True:
        unit = json.loads(LOADED.read_text())
        process = subprocess.Popen(
            shlex.split(unit["ExecStart"]),
            cwd=unit["WorkingDirectory"],
            user=unit["User"],
            group=unit["User"],
            extra_groups=unit["SupplementaryGroups"].split(),
            env={"NOTIFY_SOCKET": NOTIFY},
        )
        try:
            publish(ActiveState="activating", MainPID=process.pid, StatusText="")
            while process.poll() is None:
                if select.select([messages], [], [], 0.1)[0]:
                    said = dict(line.split("=") for line in messages.recv(999).decode().split("\n"))
                    publish(ActiveState="active", StatusText=said.get("STATUS", ""))
            publish(ActiveState="failed", MainPID=0)
            assert unit["Restart"] == "always"
            time.sleep(float(unit["RestartSec"]))
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            STATUS.unlink()
            return SUPERVISOR.unlink()


def stop():
    if SUPERVISOR.exists():
        os.kill(int(SUPERVISOR.read_text()), signal.SIGTERM)
    while SUPERVISOR.exists():
        time.sleep(0.05)


def restart():
    stop()
    with JOURNAL.open("a") as journal:
        supervisor = subprocess.Popen(
            [sys.executable, __file__, "supervise"],
            stdin=subprocess.DEVNULL, stdout=journal, stderr=journal, start_new_session=True,
        )  # fmt: skip
    SUPERVISOR.write_text(str(supervisor.pid))
    while status()["ActiveState"] in ("inactive", "activating"):
        time.sleep(0.05)
    if status()["ActiveState"] != "active":
        sys.exit("Job for escnas-agent.service failed.")


def show():
    print("\n".join(f"{name}={value}" for name, value in status().items()))


if __name__ == "__main__":
    if os.geteuid():
        sys.exit("Access denied")
    RUN.mkdir(exist_ok=True)
    {
        "daemon-reload": reload,
        "enable": (RUN / "enabled").touch,
        "restart": restart,
        "show": show,
        "stop": stop,
        "supervise": supervise,
        "--unit": lambda: print(JOURNAL.read_text() if JOURNAL.exists() else ""),
    }[sys.argv[1]]()
