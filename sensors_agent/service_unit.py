"""Where an installed agent lives, and how systemd runs it."""

from pathlib import Path

NAME = "escnas-agent"  # of the service, and of its user
HOME = Path("/opt", NAME)
STATE = Path("/var/lib", NAME)
CURRENT = HOME / "current"
ARGUMENTS = HOME / "arguments"
UNIT = Path(f"/etc/systemd/system/{NAME}.service")
# /run is emptied at boot, so a power cut undoes a release that is still on trial.
TRIAL = Path(f"/run/systemd/system/{NAME}.service.d/trial.conf")


def command(release: Path) -> list[str]:
    return [f"{release}/env/bin/python", "-m", "sensors_agent", f"@{ARGUMENTS}"]


def unit_text() -> str:
    return f"""\
[Unit]
Description=ESC-NAS sound sensor
After=sound.target
StartLimitIntervalSec=0

[Service]
Type=notify
User={NAME}
SupplementaryGroups=audio
WorkingDirectory={CURRENT}
ExecStart={" ".join(command(CURRENT))}
Restart=always
RestartSec=3
WatchdogSec=60
StateDirectory={NAME}
StateDirectoryMode=0700
MemoryMax=50%
# A core dump would put audio on the disk.
LimitCORE=0
LogRateLimitIntervalSec=1h
LogRateLimitBurst=1000
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only

[Install]
WantedBy=multi-user.target
"""


def trial_text(release: Path) -> str:
    return f"""\
[Service]
WorkingDirectory={release}
ExecStart=
ExecStart={" ".join(command(release))}
"""
