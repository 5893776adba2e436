"""The limits of a device, and whether an architecture stays inside them."""

from dataclasses import dataclass

from msgspec import Struct

from nas.engine.hardware.costs import Costs
from nas.engine.hardware.timing import REAL_TIME_MS, Timing

KIB = 1024


class Target(Struct, frozen=True):
    name: str
    processor: str
    ram_bytes: int
    flash_bytes: int


BUILT_IN = {
    target.name: target
    for target in (
        # A quarter of the smallest 64-bit Pi's 512 MiB, and a file that fits in a bundle.
        Target("raspberry-pi", "pi-3", 128 * KIB * KIB, 60 * KIB * KIB),
        Target("esp32-s3", "esp32-s3", 128 * KIB, 150 * KIB),
        Target("esp32-s3-psram", "esp32-s3", 4096 * KIB, 1024 * KIB),
        Target("escnas-paper", "pi-3", 5120 * KIB, 150 * KIB),
    )
}
DEFAULT_TARGET, PAPER_TARGET = "raspberry-pi", "escnas-paper"


@dataclass(frozen=True)
class ConstraintViolation:
    limit: str
    needed: float
    allowed: float
    unit: str

    def __str__(self) -> str:
        return (
            f"{self.needed:,.1f} {self.unit} of {self.limit} "
            f"(the limit is {self.allowed:,g} {self.unit})"
        )


def find_violations(costs: Costs, time: Timing, target: Target) -> list[ConstraintViolation]:
    """Empty when it fits."""
    ram = costs.arena_bytes + (costs.scratch_bytes if target.processor == "esp32-s3" else 0)
    needs = (
        ConstraintViolation("RAM", ram / KIB, target.ram_bytes / KIB, "KiB"),
        ConstraintViolation("flash", costs.flash_bytes / KIB, target.flash_bytes / KIB, "KiB"),
        ConstraintViolation(
            f"{time.origin} time per second of audio", time.ms_per_second, REAL_TIME_MS, "ms"
        ),
    )
    return [need for need in needs if need.needed > need.allowed]


def describe_violations(missed: list[ConstraintViolation]) -> str:
    return f"It needs {' and '.join(map(str, missed))}." if missed else ""
