import ctypes.util
import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from escnas_web.demo import sounds
from sensors_agent.bundle import pack, public_bytes
from sensors_agent.capture import Block
from sensors_agent.errors import InputError
from sensors_agent.listener import Listener
from sensors_agent.ready import ReadyModel
from sensors_agent.sources import open_source

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("gain", [1, 0.01])
def test_readings_name_the_sound_at_any_rate_and_gain(good_bundle, key, gain):
    listener = Listener()
    listener.model = ReadyModel.from_bundle(pack(good_bundle, key), public_bytes(key))
    random, blocks = np.random.default_rng(5), []
    for name, rate in [("siren", 44_100), ("birds", 48_000), ("engine", 16_000)]:
        audio = np.resize(
            sounds.clip(name, random), 2 * good_bundle.manifest.front_end.window_samples + 8
        )
        blocks += [
            Block(part, rate, 0)
            for part in np.array_split(gain * soxr.resample(audio, 16_000, rate), 40)
        ]
    readings = list(listener.readings(iter(blocks)))
    assert [reading.seq for reading in readings] == list(range(6))
    heard = [good_bundle.manifest.labels[np.argmax(list(reading.scores))] for reading in readings]
    assert heard == ["siren", "siren", "birds", "birds", "engine", "engine"]


def test_a_folder_is_replayed_in_a_loop_no_faster_than_real_time(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((800, 2), [0.5, 0]), 8000)
    soundfile.write(tmp_path / "b.flac", np.full(1600, -0.5), 16_000)
    (tmp_path / "notes.txt").write_text("not audio")
    started = time.monotonic()
    blocks = list(islice(open_source(str(tmp_path)).blocks(), 3))
    assert time.monotonic() - started >= 0.29
    assert [(block[0], rate) for block, rate in blocks] == [
        (0.25, 8000),
        (-0.5, 16_000),
        (0.25, 8000),
    ]


def test_a_source_with_no_audio_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no WAV"):
        open_source(str(tmp_path))
    with pytest.raises(InputError, match="is not a file or folder"):
        open_source(str(tmp_path / "typo")).check()


def test_records_through_portaudio(tmp_path):
    """ALSA's file plug-in stands in for the hardware."""
    if sys.platform != "linux" or not ctypes.util.find_library("portaudio"):
        pytest.skip("needs Linux with libportaudio2")
    np.full(2_000_000, 0.125, np.float32).tofile(tmp_path / "heard.raw")
    (tmp_path / "alsa.conf").write_text(
        "pcm.default { type null }\n"  # PortAudio aborts without one
        "pcm.street { type file slave.pcm { type null } "
        f'file "/dev/null" infile "{tmp_path}/heard.raw" }}'
    )
    script = (
        "from sensors_agent.sources import open_source\n"
        "block, rate = next(open_source('street').blocks())\n"
        "print(len(block) / rate, block.min(), block.max())"
    )
    environment = os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=60)
    assert output.split() == [b"0.1", b"0.125", b"0.125"]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("sensors_agent.agent, sensors_agent.cli", "django torch tensorflow av scipy"),
        ("escnas_web.asgi, escnas_web.urls", "torch tensorflow"),
    ],
)
def test_heavy_libraries_stay_out(modules, absent):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert "ai_edge_litert" in loaded
    assert not set(absent.split()) & set(loaded)
