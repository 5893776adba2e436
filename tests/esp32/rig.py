"""The core on a bench: a clock that the test moves, a scripted server, and a power switch."""

import base64
import ctypes
import os
import random
from dataclasses import replace

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from sensors_agent import bundle, protocol, selftest
from sensors_agent.classifier import Classifier
from sensors_agent.esp32 import limits
from sensors_agent.esp32.virtual.board import VirtualBoard
from sensors_agent.esp32.virtual.build import library
from sensors_agent.manifest import Manifest, NoiseGate

KEY = ec.derive_private_key(7, ec.SECP256R1())
SMALL = limits.BOARDS["esp32-s3"]
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def bundled(tflite, front_end, model=1):
    test = selftest.record(Classifier(tflite, front_end))
    names, zeros = list(map(str, range(len(test.scores)))), [0.0] * len(test.scores)
    manifest = Manifest(model, "m", names, zeros, front_end, 0, test, NoiseGate(zeros))
    return bundle.pack(bundle.Bundle(manifest, tflite), KEY)


def altered(content, key=KEY, **changes):
    opened = bundle.unpack(content, bundle.public_bytes(KEY))
    return bundle.pack(
        replace(opened, manifest=msgspec.structs.replace(opened.manifest, **changes)), key
    )


class Rig(VirtualBoard):
    def __init__(self, kind=SMALL, flash=None, rate=None):
        super().__init__(library(SANITIZED), kind, bytearray(flash or b"\xff" * kind.flash_bytes))
        self.rate, self.operations, self.cut_at = rate, 0, None
        self.bundles, self.posts, self.refusals, self.inputs = {}, [], [], []
        self.acknowledges = self.is_reachable = True
        self._draws = random.Random(0)

    def boot(self, crashed=False, code="CODE"):
        self.now, self.heard, self.is_open, self._due = 0.0, [], False, []
        self.power_on(code, crashed)
        self.run()
        return self

    def run(self, steps=3):
        """Until it has been idle for this many steps."""
        idle = 0
        while idle < steps and not self.is_cut:
            idle = 0 if self.step() or self._due else idle + 1
            if self._due:
                self._due.pop(0)()

    def play(self, samples, block=4000):
        for start in range(0, len(samples), block):
            self.now += len(samples[start : start + block]) / self.tuned
            self.hear(samples[start : start + block])
            self.run(1)

    def listen(self, seconds):
        self.play(np.random.default_rng(0).normal(0, 0.1, round(seconds * self.tuned)))

    def tell(self, message):
        self._due.append(lambda: self.received(protocol.encode(message).encode()))

    def assign(self, model, content):
        """Returns its final report."""
        self.bundles[model] = content
        self.tell(protocol.Assign(model, model, "/"))
        self.run()
        return self.sent(protocol.Report)[-1]

    def sent(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    @property
    def readings(self):
        return [reading for message in self.sent(protocol.Readings) for reading in message.readings]

    def working_model(self):
        before = len(self.readings)
        self.listen(2.1)
        return self.readings[-1].model if self.readings[before:] else None

    @property
    def is_cut(self):
        return self.cut_at is not None and self.operations > self.cut_at

    def _flash_operation(self, offset, size, operation):
        """The one that the power cuts leaves any mixture of its old and new bits."""
        before, was_cut = self.flash[offset : offset + size].copy(), self.is_cut
        self.operations += 1
        if not was_cut:
            operation()
            if self.is_cut:
                undone = np.frombuffer(self._draws.randbytes(size), np.uint8).copy()
                undone[: self._draws.randrange(size)] = 0
                self.flash[offset : offset + size] ^= (
                    self.flash[offset : offset + size] ^ before
                ) & undone
        return not self.is_cut

    def erase_sector(self, offset):
        return self._flash_operation(
            offset, limits.SECTOR_BYTES, lambda: VirtualBoard.erase_sector(self, offset)
        )

    def write(self, offset, address, size):
        return self._flash_operation(
            offset, size, lambda: VirtualBoard.write(self, offset, address, size)
        )

    def uptime_us(self):
        return round(self.now * 1e6)

    def tune_microphone(self, wanted):
        self.tuned = self.rate or wanted
        return self.tuned

    def invoke(self):
        self.inputs.append(self.input.copy())
        return super().invoke()

    def post(self, path, body, answer, capacity):
        self.posts.append(msgspec.json.decode(body))
        key = base64.b64encode(bundle.public_bytes(KEY))
        text = b'{"sensor": "s", "key": "0", "public_key": "%s"}\0' % key
        ctypes.memmove(answer, text, len(text))
        return 200 * self.is_reachable

    def connect(self, path, authorization):
        self.authorization, self.is_open = authorization.decode(), self.is_reachable
        self._due.append(self.opened if self.is_open else self.closed)

    def disconnect(self):
        self.is_open, self._due = False, []

    def refused(self, reason):
        self.refusals.append(reason)

    def send(self, text, size):
        message = protocol.decode(text, protocol.from_sensor)  # as strict as the server is
        self.heard.append(message)
        if isinstance(message, protocol.Readings) and self.acknowledges:
            self.tell(protocol.Ack(message.id))
        if isinstance(message, protocol.Fetch):
            content = self.bundles[message.id]
            self.tell(
                protocol.Piece(
                    message.offset, len(content), content[message.offset :][: message.size]
                )
            )
        return True
