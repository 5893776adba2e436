"""Which sensors cannot take a model, from what they have said of themselves."""

from collections.abc import Iterable
from functools import cached_property

from devices.models import Sensor
from nas.registry.device_times import DeviceTimes
from nas.registry.models import ModelVersion
from nas.support.formatting import kib, ms
from sensors_agent.errors import InputError
from sensors_agent.esp32.limits import front_end_bytes
from sensors_agent.frontend import MelFrontEnd, Waveform, get_type_name, window_seconds
from sensors_agent.protocol import Microcontroller


class Fitness:
    def __init__(self, model: ModelVersion, shadow: bool = False) -> None:
        self._model, self._shadow, self._times = model, shadow, DeviceTimes()

    def obstacles(self, sensors: Iterable[Sensor]) -> dict[Sensor, str]:
        return {sensor: reason for sensor in sensors if (reason := self.obstacle(sensor))}

    def listed(self, sensors: Iterable[Sensor]) -> list[dict[str, str]]:
        return [{"sensor": s.name, "reason": why} for s, why in self.obstacles(sensors).items()]

    def obstacle(self, sensor: Sensor) -> str:
        if sensor.pinned:
            return "It is pinned."
        try:
            return self._lack_of(sensor)
        except InputError as error:  # its bundle is missing or damaged
            return str(error)

    def _lack_of(self, sensor: Sensor) -> str:
        able, costs, front_end = sensor.abilities, self._model.costs, self._model.manifest.front_end
        if able.memory_bytes is not None and able.memory_bytes < costs.memory_bytes:
            return (
                f"The model needs {kib(costs.memory_bytes)} of memory, "
                f"and it has {kib(max(1, able.memory_bytes))} free."
            )
        if able.microcontroller and (reason := self._on_microcontroller(able.microcontroller)):
            return reason
        # After the microcontroller's limits, which an upgrade would not lift. A sensor that has
        # never connected has no `abilities_data`, and is checked at its first hello.
        type_name = get_type_name(front_end)
        if sensor.abilities_data and not able.supports_front_end(type_name):
            method = " by flashing the current firmware" if able.microcontroller else ""
            return (
                f"Its agent does not support the {type_name} front end. "
                f"Upgrade the agent{method}, then roll out again."
            )
        if able.operators is not None and (lacking := self._operators - set(able.operators)):
            return f"It lacks the operators {', '.join(sorted(lacking))}."
        if able.sample_rate and able.sample_rate < front_end.sample_rate:
            return (
                f"The model needs a sample rate of {front_end.sample_rate:,} Hz, "
                f"and its microphone gives {able.sample_rate:,} Hz."
            )
        time = self._times.on_hardware(self._model.architecture, sensor.hardware)
        if time and time.ms_per_window > (allowed_ms := window_seconds(front_end) * 1000):
            return (
                f"It cannot keep real time: {ms(time.ms_per_window)} ({time.origin}) "
                f"for {ms(allowed_ms)} of audio."
            )
        return ""

    def _on_microcontroller(self, room: Microcontroller) -> str:
        model, manifest = self._model, self._model.manifest
        front_end, size = manifest.front_end, 0
        if self._shadow:
            return "It has room for only one model at a time."
        if model.number_type != "int8" or manifest.activation:
            return "It needs an int8 model that gives scores, not logits."
        if isinstance(front_end, MelFrontEnd):
            size = front_end.fft_size
        elif not isinstance(front_end, Waveform):
            return "It has only ESC-NAS's own front ends."
        if size & (size - 1):
            return "It needs an FFT size that is a power of two."
        if len(manifest.labels) > room.classes:
            return f"The model has {len(manifest.labels)} classes, and it can hold {room.classes}."
        needed = model.costs.arena_bytes + model.costs.scratch_bytes + front_end_bytes(front_end)
        if needed > room.workspace_bytes:
            return (
                f"The model needs {kib(needed)} of RAM with its front end, and it has "
                f"{kib(room.workspace_bytes)}. Train one for an ESP32 target."
            )
        if self._bundle_bytes > room.slot_bytes:
            held = kib(room.slot_bytes)
            return f"The bundle needs {kib(self._bundle_bytes)} of flash, and it has {held}."
        return ""

    @cached_property
    def _bundle_bytes(self) -> int:
        return len(self._model.read_bundle())

    @cached_property
    def _operators(self) -> set[str]:
        return self._model.graph.operator_names
