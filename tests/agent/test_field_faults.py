"""Microphones and analysis that fail as they have on real sensors.

ALSA's file plug-in stands in for the hardware, behind the real PortAudio.
"""

import asyncio
import contextlib
import ctypes.util
import itertools
import os
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from sensors_agent import agent, capture
from sensors_agent.bundle import pack, public_bytes
from sensors_agent.capture import Capture
from sensors_agent.enrolment import Identity
from sensors_agent.listener import Listener
from sensors_agent.ready import ReadyModel
from sensors_agent.slots import Slots
from sensors_agent.sources import Source

WATCH_THE_MICROPHONE = """
from sensors_agent import capture, sources
capture.MISSING_SECONDS, sources.REOPEN_SECONDS = 1, 0.1
listening, said = capture.Capture(sources.Microphone("street")), None
for block in listening.blocks():
    state = listening.microphone
    if state == "ok":
        state = "sound" if block.samples.any() else None
    if state and state != said:
        print(said := state, flush=True)
"""


def test_a_missing_microphone_is_found_and_a_silent_one_reopened(tmp_path):
    if sys.platform != "linux" or not ctypes.util.find_library("portaudio"):
        pytest.skip("needs Linux with libportaudio2")
    configuration, heard = tmp_path / "alsa.conf", tmp_path / "heard.raw"
    configuration.write_text("pcm.default { type null }\n")
    heard.symlink_to("/dev/zero")
    environment = os.environ | {"ALSA_CONFIG_PATH": str(configuration)}
    command = ["timeout", "90", sys.executable, "-c", WATCH_THE_MICROPHONE]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "missing\n"
            (tmp_path / "plugged").write_text(
                f"{configuration.read_text()}pcm.street {{ type file slave.pcm {{ type null }} "
                f'file "/dev/null" infile "{heard}" }}'
            )
            (tmp_path / "plugged").replace(configuration)
            assert process.stdout.readline() == "silent\n"
            # The open stream still reads zeros: only reopening it can find the sound.
            np.random.default_rng(0).uniform(-1, 1, 10**6).astype("f").tofile(tmp_path / "new")
            (tmp_path / "new").replace(heard)
            assert process.stdout.readline() == "sound\n"
        finally:
            process.terminate()


class Hiss(Source):
    def __init__(self, pause, blocks=None):
        self.pause, self.count, self.ended = pause, blocks, threading.Event()

    def blocks(self):
        random = np.random.default_rng(0)
        for _ in itertools.islice(itertools.count(), self.count):
            time.sleep(self.pause)
            yield random.normal(0, 0.1, 1600).astype(np.float32), 16_000
        self.ended.set()
        threading.Event().wait()


def test_analysis_that_falls_behind_stays_within_seconds_and_counts_its_drops(good_bundle, key):
    listener, source = Listener(), Hiss(0, blocks=1000)
    listener.model = ReadyModel.from_bundle(pack(good_bundle, key), public_bytes(key))
    resumed = threading.Event()

    def blocks_then_more(earlier=source.blocks):
        yield from itertools.islice(earlier(), 1000)
        source.ended.set()
        resumed.wait()
        yield from Hiss(0.02).blocks()

    source.blocks = blocks_then_more
    blocks = Capture(source).blocks()
    first = next(blocks)
    assert source.ended.wait(30)
    readings = listener.readings(itertools.chain([first], blocks))
    backlog = int(capture.BEHIND_SECONDS / listener.model.seconds)
    assert len(list(itertools.islice(readings, backlog))) == 3
    resumed.set()
    list(itertools.islice(readings, 2))
    assert listener.dropped_windows == np.ceil((100 - 10.05) / listener.model.seconds) == 36


def test_a_stop_keeps_the_latest_dropped_windows(key, tmp_path):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{nobody.getsockname()[1]}"
        identity = Identity(server, "t", "c", public_key=public_bytes(key))
        stopped = agent.Agent(identity, tmp_path, Hiss(0, blocks=0))
        stopped._listener.dropped_windows = 4
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(stopped.run(), 0.1))
    assert agent.Agent(identity, tmp_path, Source())._health().dropped_windows == 4


def test_the_watchdog_starves_when_analysis_stops(good_bundle, key, tmp_path, monkeypatch):
    Slots(tmp_path, public_bytes(key)).switch(7, pack(good_bundle, key))
    monkeypatch.setattr(agent, "STUCK_SECONDS", 2)
    stuck, score = threading.Event(), ReadyModel.score
    monkeypatch.setattr(
        ReadyModel,
        "score",
        lambda *given: threading.Event().wait() if stuck.is_set() else score(*given),
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, socket.socket() as nobody:
        systemd.bind(name := f"\0escnas-test-{os.getpid()}")
        systemd.setblocking(False)
        nobody.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + name[1:])
        server = f"http://127.0.0.1:{nobody.getsockname()[1]}"
        identity = Identity(server, "t", "c", public_key=public_bytes(key))

        async def watch():
            running = asyncio.create_task(agent.Agent(identity, tmp_path, Hiss(0.01)).run())

            async def told():
                return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(systemd, 999), 4)

            assert await told() == b"READY=1"
            for _ in range(4):  # twice STUCK_SECONDS, with no network
                last = await told()
            assert last == b"WATCHDOG=1\nSTATUS=offline, model loaded, classifying, microphone ok"
            stuck.set()
            with pytest.raises(TimeoutError):  # noqa: PT012
                for _ in range(4):
                    await told()
            assert not running.done()
            running.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await running

        asyncio.run(watch())
