"""Time that stays right when the calendar clock is wrong. A Raspberry Pi has no clock battery."""

import secrets
import time
from pathlib import Path

_KERNEL_BOOT = Path("/proc/sys/kernel/random/boot_id")

# Names the moment that `uptime` counts from. Restarting the agent does not change it.
CLOCK = int(_KERNEL_BOOT.read_text()[-13:], 16) if _KERNEL_BOOT.exists() else secrets.randbits(48)
_COUNTS_SLEEP = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def uptime() -> float:
    return time.clock_gettime(_COUNTS_SLEEP)
