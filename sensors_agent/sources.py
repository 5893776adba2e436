"""Where a sensor's audio comes from: a microphone, or files replayed in a loop."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sensors_agent.errors import InputError
from sensors_agent.frontend import Floats

BLOCK_SECONDS = 0.1
REOPEN_SECONDS = 2
STALLED_SECONDS = 3

Blocks = Iterator[tuple[Floats, int]]  # mono samples, and their rate

log = logging.getLogger(__name__)


class Source:
    is_live = True  # its sound is lost unless it is read in time
    sample_rate: int | None = None  # a microphone's own
    overflows = 0

    def check(self) -> None:
        """Refuse a typo before an enrolment code is spent on it."""

    def blocks(self) -> Blocks:
        """Endless. An empty block says that there is nothing to listen to just now."""
        raise NotImplementedError

    def reopen(self) -> None:
        """It has gone silent."""


def open_source(name: str | None, speed: float = 1) -> Source:
    return Replay(Path(name), speed) if name and Path(name).exists() else Microphone(name)


class Replay(Source):
    def __init__(self, path: Path, speed: float) -> None:
        import soundfile  # a sensor with a microphone does without it

        self._soundfile, self._speed, self.is_live = soundfile, speed, speed == 1
        candidates = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
        self._files = [file for file in candidates if file.is_file() and self._is_playable(file)]
        if not self._files:
            raise InputError(f"{path} holds no WAV, FLAC, Ogg or MP3 audio to replay.")

    def blocks(self) -> Blocks:
        due = time.monotonic()
        while True:
            rate = 0
            for file in self._files:
                for block, rate in self._read(file):
                    # After a suspend, carry on from now instead of racing to catch up.
                    due = max(due, time.monotonic() - 1) + len(block) / rate / self._speed
                    time.sleep(max(0, due - time.monotonic()))
                    yield np.nan_to_num(block, posinf=0, neginf=0).mean(axis=1), rate
            if not rate:
                raise InputError("None of the files to replay can be read.")

    def _read(self, file: Path) -> Blocks:
        try:
            with self._soundfile.SoundFile(file) as audio:
                size = max(1, int(audio.samplerate * BLOCK_SECONDS))
                while len(block := audio.read(size, dtype="float32", always_2d=True)):
                    yield block, audio.samplerate
        except self._soundfile.SoundFileError as error:
            log.warning("Skipping %s: %s", file, error)

    def _is_playable(self, file: Path) -> bool:
        try:
            return bool(self._soundfile.info(file).frames)
        except self._soundfile.SoundFileError:
            return False


class Microphone(Source):
    """Captures at the device's own rate, because many offer no other."""

    def __init__(self, name: str | None) -> None:
        self._name, self._wants_reopening = name, False
        self._not_a_file = f"{name!r} is not a file or folder" if name else "No --source was given"
        try:
            import sounddevice  # loads PortAudio, which replaying does not need
        except OSError as error:
            raise InputError(
                f"{self._not_a_file}, and a microphone needs: sudo apt install libportaudio2"
            ) from error
        self._audio = sounddevice
        if device := self._find():
            self.sample_rate = int(device["default_samplerate"])

    def check(self) -> None:
        if self._name and not self.sample_rate:
            names = ", ".join(device["name"] for device in self._inputs()) or "none"
            raise InputError(
                f"{self._not_a_file}, and no microphone matches. Microphones here: {names}."
            )

    def reopen(self) -> None:
        self._wants_reopening = True

    def blocks(self) -> Blocks:
        failure = ""
        while True:
            try:
                for block in self._record():
                    failure = ""
                    yield block
            except (self._audio.PortAudioError, OSError) as error:
                if failure != str(error):
                    log.warning("The microphone failed (%s). Opening it again.", error)
                failure = str(error)
                yield np.empty(0, np.float32), 0
                time.sleep(REOPEN_SECONDS)
            # PortAudio lists devices only when it starts, and has no public way to start again.
            self._audio._terminate()
            self._audio._initialize()

    def _record(self) -> Blocks:
        if not (device := self._find()):
            raise OSError("none is plugged in")
        self.sample_rate = rate = int(device["default_samplerate"])
        size, self._wants_reopening = int(rate * BLOCK_SECONDS), False
        with self._audio.InputStream(
            device=device["index"], samplerate=rate, channels=1, dtype="float32", latency=0.5
        ) as stream:
            while not self._wants_reopening:
                deadline = time.monotonic() + STALLED_SECONDS
                # A read from a stalled device would never return.
                while not (available := stream.read_available):
                    if time.monotonic() > deadline:
                        raise OSError("it sends nothing")
                    time.sleep(BLOCK_SECONDS / 2)
                block, overflowed = stream.read(min(size, available))
                self.overflows += overflowed
                yield block[:, 0], rate

    def _find(self) -> dict[str, Any] | None:
        name = self._name
        try:
            return dict(
                self._audio.query_devices(int(name) if name and name.isdecimal() else name, "input")
            )
        except (ValueError, self._audio.PortAudioError):
            # A Pi's default device only plays, so a USB microphone is not the default.
            return None if name else next(iter(self._inputs()), None)

    def _inputs(self) -> list[dict[str, Any]]:
        return [device for device in self._audio.query_devices() if device["max_input_channels"]]
