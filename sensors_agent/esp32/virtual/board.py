"""The core's board, but for its network and its microphone, which a subclass supplies."""

import ctypes as c
import logging
import mmap
import os
import platform
import time
from pathlib import Path
from typing import Any

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from sensors_agent.esp32 import limits
from sensors_agent.frontend import Floats

# So that its times are never taken for a real board's.
HARDWARE = f"Virtual {limits.HARDWARE} on {platform.machine()}"
_ADDRESS, _SIZE, _TEXT = c.c_void_p, c.c_size_t, c.c_char_p

log = logging.getLogger(__name__)


class _Tensor(c.Structure):
    _fields_ = [("values", _ADDRESS), ("count", _SIZE), ("scale", c.c_float), ("zero", c.c_int)]


class _Network(c.Structure):
    _fields_ = [("input", _Tensor), ("output", _Tensor), ("arena_used", _SIZE)]


class _Setup(c.Structure):
    _fields_ = [
        ("enrolment_code", _TEXT), ("hardware", _TEXT), ("max_sample_rate", c.c_uint32),
        ("crashed", c.c_bool), ("flash", _ADDRESS), ("flash_bytes", _SIZE),
        ("workspace", _ADDRESS), ("workspace_bytes", _SIZE),
        ("queue", _ADDRESS), ("queue_bytes", _SIZE),
    ]  # fmt: skip


# The result, then the arguments. In the order of shim.cc.
_CALLBACKS: dict[str, tuple[Any, ...]] = {
    "uptime_us": (c.c_uint64,),
    "unix_time": (c.c_double,),
    "random": (None, _ADDRESS, _SIZE),
    "log": (None, _TEXT),
    "tune_microphone": (c.c_uint32, c.c_uint32),
    "erase_sector": (c.c_bool, _SIZE),
    "write": (c.c_bool, _SIZE, _ADDRESS, _SIZE),
    "post": (c.c_int, _TEXT, _TEXT, _ADDRESS, _SIZE),
    "connect": (None, _TEXT, _TEXT),
    "send": (c.c_bool, _TEXT, _SIZE),
    "disconnect": (None,),
    "refused": (None, _TEXT),
    "load_network": (c.c_bool, _ADDRESS, _SIZE, _ADDRESS, _SIZE, c.POINTER(_Network)),
    "invoke": (c.c_bool,),
}
_CALLS: dict[str, tuple[Any, ...]] = {
    "power_on": (_ADDRESS, _ADDRESS, _ADDRESS),
    "power_off": (None, _ADDRESS),
    "hear": (None, _ADDRESS, _ADDRESS, _SIZE, c.c_bool),
    "step": (c.c_bool, _ADDRESS),
    "is_healthy": (c.c_bool, _ADDRESS),
    "opened": (None, _ADDRESS),
    "received": (None, _ADDRESS, _TEXT, _SIZE, c.c_bool),
    "closed": (None, _ADDRESS, c.c_int, _TEXT),
}


class _Host(c.Structure):
    _fields_ = [(name, c.CFUNCTYPE(*types)) for name, types in _CALLBACKS.items()]


class VirtualBoard:
    """Its methods that `_CALLBACKS` names are those of core/board.h."""

    def __init__(self, library: Path, kind: limits.Board, flash: mmap.mmap | bytearray) -> None:
        self.kind, self.flash = kind, np.frombuffer(flash, np.uint8)
        self._core = c.CDLL(str(library))
        for name, (result, *arguments) in _CALLS.items():
            getattr(self._core, name).restype = result
            getattr(self._core, name).argtypes = arguments
        self._host = _Host(
            *(c.CFUNCTYPE(*types)(getattr(self, n)) for n, types in _CALLBACKS.items())
        )
        self._agent = None

    def power_on(self, code: str, crashed: bool = False) -> None:
        self._core.power_off(self._agent)
        self._started, kind = time.monotonic(), self.kind
        self._setup = _Setup(
            code.encode(), HARDWARE.encode(), limits.MAX_SAMPLE_RATE, crashed,
            self.flash.ctypes.data, len(self.flash), None, kind.workspace_bytes,
            None, kind.queue_bytes,
        )  # fmt: skip
        self._agent = self._core.power_on(c.byref(self._host), c.byref(self._setup))

    def hear(self, samples: Floats, follows_a_gap: bool = False) -> None:
        samples = np.ascontiguousarray(samples, np.float32)
        self._core.hear(self._agent, samples.ctypes.data, len(samples), follows_a_gap)

    def step(self) -> bool:
        return bool(self._core.step(self._agent))

    def is_healthy(self) -> bool:
        return bool(self._core.is_healthy(self._agent))

    def opened(self) -> None:
        self._core.opened(self._agent)

    def received(self, message: bytes, piece_bytes: int = 1024) -> None:
        """In pieces, as ESP-IDF's client gives it."""
        for start in range(0, len(message), piece_bytes):
            piece = message[start : start + piece_bytes]
            self._core.received(self._agent, piece, len(piece), start + piece_bytes >= len(message))

    def closed(self, code: int = 0, reason: str = "") -> None:
        self._core.closed(self._agent, code, reason.encode())

    def uptime_us(self) -> int:
        return round((time.monotonic() - self._started) * 1e6)

    def unix_time(self) -> float:
        return time.time()

    def random(self, address: int, size: int) -> None:
        c.memmove(address, os.urandom(size), size)

    def log(self, line: bytes) -> None:
        log.info("%s", line.decode(errors="replace"))

    def erase_sector(self, offset: int) -> bool:
        self.flash[offset : offset + limits.SECTOR_BYTES] = 0xFF
        return True

    def write(self, offset: int, address: int, size: int) -> bool:
        """NOR flash can only clear bits."""
        self.flash[offset : offset + size] &= np.frombuffer(c.string_at(address, size), np.uint8)
        return True

    def load_network(self, tflite: int, size: int, arena: int, arena_bytes: int, out: Any) -> bool:
        """The interpreter has an arena of its own, of exactly the size that the core has left."""
        self.arena_bytes = arena_bytes
        try:
            network = runtime.Interpreter.from_bytes(
                c.string_at(tflite, size), arena_size=arena_bytes
            )
        except (RuntimeError, ValueError):
            return False
        ends = network.get_input_details(0), network.get_output_details(0)
        if any(end["dtype"] != np.int8 for end in ends):
            return False
        takes, gives = (int(np.prod(end["shape"])) for end in ends)
        memory = np.ctypeslib.as_array(c.cast(arena, c.POINTER(c.c_int8)), [arena_bytes])
        self._network, self._output = network, memory[takes : takes + gives]
        self.input = memory[:takes].reshape(ends[0]["shape"])
        tensors = [
            _Tensor(view.ctypes.data, view.size, steps["scales"][0], steps["zero_points"][0])
            for view, end in zip((self.input, self._output), ends, strict=True)
            for steps in [end["quantization_parameters"]]
        ]
        out[0] = _Network(*tensors, arena_bytes)
        return True

    def invoke(self) -> bool:
        self._network.set_input(self.input, 0)
        self._network.invoke()
        self._output[:] = self._network.get_output(0).ravel()
        return True
