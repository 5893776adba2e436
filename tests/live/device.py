"""A device to install on: real OpenSSH, sudo, useradd and pip, in namespaces of its own.

It has its own /etc, /opt, /run and so on, so nothing that it installs touches this machine.
"""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.live.processes import wait_for

# In place of the package index, which tests do not reach. .ci/run fills it.
WHEELS = Path(sys.prefix, "agent-wheels")
PASSWORD = " raspberry's $HOME é"
SET_UP = """
set -e
for path in etc opt run home var/lib var/log usr/local; do mount --bind "$PWD/$path" "/$path"; done
mkdir -p /run/sshd
getent passwd pi >/dev/null || useradd --create-home --groups sudo --shell /bin/sh pi
chpasswd < password
mkdir -p /home/pi/.ssh && cp authorized_keys /home/pi/.ssh/
/usr/sbin/sshd -e -f "$PWD/sshd_config" -E "$PWD/sshd.txt"
exec sleep infinity
"""


def new_key(path, passphrase=""):
    for old in (path, path.with_suffix(".pub")):
        old.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)


class Device:
    def __init__(self, folder, sounds):
        self.folder, self._init = folder, None
        shutil.copytree("/etc", folder / "etc", symlinks=True)
        for path in ("opt/tmp", "run", "home", "var/lib", "var/log", "usr/local/bin"):
            (folder / path).mkdir(parents=True)
        (folder / "opt/tmp").chmod(0o1777)
        shutil.copytree(sounds, folder / "opt/street sound")
        shutil.copytree(WHEELS, folder / "opt/wheels")
        (folder / "etc/pip.conf").write_text("[install]\nno-index = 1\nfind-links = /opt/wheels")
        (folder / "etc/sudoers").write_text(
            "Defaults secure_path=/usr/local/bin:/usr/sbin:/usr/bin\n%sudo ALL=(ALL) ALL\n"
        )
        for name in ("systemctl", "journalctl"):
            tool = folder / "usr/local/bin" / name
            tool.write_text(
                "#!/usr/bin/python3\n" + Path(__file__).with_name("systemctl.py").read_text()
            )
            tool.chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "password").write_text(f"pi:{PASSWORD}\n")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nUsePAM no\n"
            "SetEnv TMPDIR=/opt/tmp\n"
        )
        new_key(folder / "host")
        new_key(folder / "user", "open sesame")
        shutil.copy(folder / "user.pub", folder / "authorized_keys")

    @property
    def fingerprint(self):
        return subprocess.check_output(
            ["ssh-keygen", "-lf", self.folder / "host.pub"], text=True
        ).split()[1]

    def start(self):
        (self.folder / "run/sshd.pid").unlink(missing_ok=True)
        namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._init = subprocess.Popen(
            [*namespaces, "sh", "-c", SET_UP], cwd=self.folder, umask=0o022
        )
        wait_for((self.folder / "run/sshd.pid").exists)

    def run(self, command):
        """As root, at its console."""
        spaces = [
            f"--mount=/proc/{self._init.pid}/ns/mnt",
            f"--pid=/proc/{self._init.pid}/ns/pid_for_children",
        ]
        finished = subprocess.run(
            ["nsenter", *spaces, "sh", "-c", command],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300,
        )  # fmt: skip
        return finished.returncode, finished.stdout

    def cut_the_power(self):
        self._init.kill()
        self._init.wait()
