"""An architecture's time on a device: measured where a sensor has run it, else estimated."""

import statistics
from collections import defaultdict
from uuid import UUID

from nas.engine.architectures.graph import Runnable
from nas.engine.hardware import timing
from nas.engine.hardware.timing import Timing
from nas.registry.models import Measurement, ModelVersion

# How the processors that have estimates begin their names in an agent's hello.
_HARDWARE = {"pi-3": "Raspberry Pi 3 Model B Plus", "esp32-s3": "ESP32-S3"}

_ByDevice = dict[str, list[float]]


class DeviceTimes:
    """Reads the measurements once, to answer for a whole page or plan."""

    def __init__(self) -> None:
        self._measured: dict[tuple[str, int], _ByDevice] = defaultdict(lambda: defaultdict(list))
        self._by_hardware: dict[tuple[Runnable, str], Timing | None] = {}
        rows = Measurement.objects.values_list("architecture", "classes", "hardware", "latency_ms")
        for name, classes, hardware, latency_ms in rows:
            self._measured[name, classes][_device(hardware)].append(latency_ms)

    def on(self, architecture: Runnable, device: str) -> Timing:
        """Weights do not change the time, so any model of this architecture speaks for it."""
        if found := self._of(architecture).get(device):
            return Timing.of(architecture, statistics.median(found), measured=True)
        return Timing.of(
            architecture, timing.estimate_latency(architecture, device).total_ms, measured=False
        )

    def everywhere(self, architecture: Runnable) -> dict[str, Timing]:
        devices = [*timing.PROCESSORS, *sorted(self._of(architecture))]
        return {device: self.on(architecture, device) for device in dict.fromkeys(devices)}

    def on_hardware(self, architecture: Runnable, hardware: str) -> Timing | None:
        """For what an agent calls its hardware. None with neither a measurement nor an estimate."""
        key, device = (architecture, hardware), _device(hardware)
        if key not in self._by_hardware:
            is_known = device in timing.PROCESSORS or device in self._of(architecture)
            self._by_hardware[key] = self.on(architecture, device) if is_known else None
        return self._by_hardware[key]

    def _of(self, architecture: Runnable) -> _ByDevice:
        return self._measured[architecture.name, architecture.classes]


def _device(hardware: str) -> str:
    return next((name for name, start in _HARDWARE.items() if hardware.startswith(start)), hardware)


def record_measurement(model: ModelVersion, sensor_key: UUID, hardware: str, ms: float) -> None:
    latest = Measurement(
        model=model,
        sensor_key=sensor_key,
        hardware=hardware,
        latency_ms=ms,
        architecture=model.architecture.name,
        classes=model.architecture.classes,
    )
    Measurement.objects.bulk_create(
        [latest],
        update_conflicts=True,
        unique_fields=["model", "sensor_key"],
        update_fields=["hardware", "latency_ms"],
    )
