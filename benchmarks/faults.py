"""Seeded faults in every phase of a rollout, with a real server and two real agents.

After each, both sensors must run the model that the server wants, and send readings. At the end,
every acknowledged reading must be stored exactly once. The disks are small file systems in memory,
in a mount namespace of this run's own, so it needs Linux.
"""

import argparse
import contextlib
import itertools
import random
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks._processes import Site, wait_for
from benchmarks._relay import Relay, Spoil
from escnas_web.demo import sounds

FAULTS = (
    "kill the agent", "kill the server", "cut the link", "fill the sensor's disk",
    "fill the server's disk", "truncate the bundle", "corrupt the bundle",
)  # fmt: skip
PHASES = (
    "waiting",
    "assigning",
    "downloading",
    "switching",
    "reporting",
    "watched",
    "rolling back",
)
MODELS = 5  # more than the two sensors' slots hold, so that there is always one to download
CLASSES = ["birds", "siren"]
SPEED = 5
ALLOWED_LOSS_SECONDS = 10


class Device:
    def __init__(self, site: Site, name: str, source: Path) -> None:
        self.name, self._site, self._source = name, site, source
        self.state, self.relay = _small_disk(site.folder / name, megabytes=2), Relay(site.port)
        self.killed_at: dict[int, float] = {}  # by boot
        self._invitation = site.add_sensor(name)
        self.id: int = self._invitation["id"]
        site.agent(name, self._invitation["enrol_code"], source, "--enrol-only").wait()
        self.start()

    def start(self) -> None:
        hellos = len(self.relay.hellos)
        self._process = self._site.agent(
            self.name, "", self._source, "--speed", SPEED, "--server", self.relay.url
        )
        wait_for(lambda: len(self.relay.hellos) > hellos)

    def kill(self) -> None:
        assert self._process.poll() is None, f"{self.name} has stopped by itself"
        self._process.kill()
        self.killed_at[self.relay.hellos[-1].boot] = time.time()
        self._process.wait()


class Run:
    def __init__(self, site: Site) -> None:
        self.site = site
        sounds.write_dataset(folder := site.folder / "sounds", 5, CLASSES)
        _small_disk(site.data, megabytes=192)  # the generated scenes take 120
        site.serve()
        self.models = site.train(folder, MODELS, architecture="compact-w8-d2", epochs=2)
        self.devices = [Device(site, name, folder) for name in ("one", "two")]
        self.turns = itertools.cycle(self.models)
        for _ in range(2):  # so that both slots are in use
            site.finished(self._roll_out(at_once=True))
        for device in self.devices:
            device.relay.hellos[:-1] = []

    def round(self, seed: int) -> str:
        combinations = list(itertools.product(FAULTS, PHASES))
        random.Random(0).shuffle(combinations)
        (fault, phase), draw = combinations[seed % len(combinations)], random.Random(seed)
        victim, struck, answered = draw.choice(self.devices), threading.Event(), threading.Event()
        repairs: list[Callable[[], object]] = []
        model = self._model_in_no_slot()

        def strike() -> None:
            if fault == "kill the server":
                answered.wait()  # our own request is not what is being tested
            repairs.extend(self._inflict(fault, phase, victim, model, draw))
            struck.set()

        def on_phase(reached: str) -> None:
            if reached == {"watched": "reporting", "rolling back": "assigning"}.get(phase, phase):
                victim.relay.on_phase = lambda reached: None
                if delay := {"switching": 0.03, "watched": 1}.get(phase):
                    threading.Timer(draw.uniform(0, delay), strike).start()
                else:
                    strike()

        if phase != "rolling back":
            victim.relay.on_phase = on_phase
        rollout = self._roll_out(model)
        if phase == "rolling back":
            assert self.site.finished(rollout)["state"] == "done"
            victim.relay.on_phase = on_phase
            self.site.api(f"{rollout}roll-back/", {})
        answered.set()
        if phase == "waiting":
            strike()
        assert struck.wait(60), f"the rollout never reached {phase}"
        time.sleep(draw.uniform(0.2, 6 if "fill" in fault else 2))
        for repair in repairs:
            repair()
        ended = self.site.finished(rollout)["state"]
        for device in self.devices:
            self._wait_until_it_works(device)
        print(f"{seed}: {fault} while {phase}: {ended}", flush=True)
        return str(ended)

    def _inflict(
        self, fault: str, phase: str, victim: Device, model: str, draw: random.Random
    ) -> list[Callable[[], object]]:
        """Returns what puts it right."""
        relay = victim.relay
        if fault == "kill the agent":
            if phase in ("waiting", "watched"):  # a power cut costs most when there is no link
                relay.cut()
                time.sleep(draw.uniform(0, 7))
            victim.kill()
            return [relay.mend, victim.start]
        if fault == "kill the server":
            self.site.server.kill()
            self.site.server.wait()
            return [self.site.serve]
        if fault == "cut the link":
            relay.cut()
            return [relay.mend]
        if fault.startswith("fill"):
            return [_fill(victim.state if "sensor" in fault else self.site.data).unlink]
        spoil = _spoiler(fault, draw)
        if phase == "downloading":
            relay.spoil_next_download = spoil
            return []
        if phase in ("waiting", "assigning"):
            stored = self.site.data / f"files/bundles/{model}.bundle"
            genuine = stored.read_bytes()
            stored.write_bytes(spoil(genuine))
            return [lambda: stored.write_bytes(genuine)]
        victim.kill()  # so that it must start from the damaged slot
        newest = max(victim.state.glob("slot-*.bundle"), key=lambda path: path.stat().st_mtime_ns)
        newest.write_bytes(spoil(newest.read_bytes()))
        return [victim.start]

    def _model_in_no_slot(self) -> str:
        held = b"".join(slot.read_bytes() for d in self.devices for slot in d.state.glob("slot-*"))
        return next(model for model in self.turns if f'"{model}"'.encode() not in held)

    def _roll_out(self, model: str = "", at_once: bool = False) -> str:
        body = {"model": model or next(self.turns), "all": True, "watch_seconds": 1}
        return f"rollouts/{self.site.api('rollouts/', body | {'at_once': at_once})['id']}/"

    def _wait_until_it_works(self, device: Device) -> None:
        def latest() -> Any:
            return next(iter(self.site.readings(device.name, limit=1)), None)

        before = latest()

        def works() -> bool:
            sensor, reading = self.site.api(f"sensors/{device.id}/"), latest()
            wanted = sensor["desired_model"] or sensor["running_model"]
            return bool(reading != before and reading["model"] == sensor["running_model"] == wanted)

        wait_for(works, pause=0.2)

    def _all_readings(self, device: Device) -> list[tuple[int, int, bytes, float]]:
        """From the blocks themselves, because the API would hide a reading that is stored twice."""
        with contextlib.closing(sqlite3.connect(self.site.data / "escnas.sqlite3")) as database:
            query = "SELECT records FROM devices_block WHERE sensor_id = ?"
            content = b"".join(row[0] for row in database.execute(query, [device.id]))
        rows = struct.iter_unpack(f"<Iqqq5x{len(CLASSES)}s", content)
        return [(boot, seq, scores, time_ms) for _, time_ms, boot, seq, scores in rows]

    def audit(self) -> None:
        time.sleep(6)  # for any backlog
        acknowledged = {device: set(device.relay.acknowledged) for device in self.devices}
        # Filing rests for longer on a busy machine, so no fixed pause is enough.
        [[last]] = self.site.query("SELECT coalesce(max(id), 0) FROM devices_arrival")
        wait_for(lambda: not self.site.query(f"SELECT 1 FROM devices_arrival WHERE id <= {last}"))
        losses = [0.0]
        stored = {device: self._all_readings(device) for device in self.devices}
        for device, rows in stored.items():
            counts = Counter(row[:3] for row in rows)
            copies = Counter(counts[r.boot, r.seq, r.scores] for r in acknowledged[device])
            assert copies.keys() <= {1}, f"{device.name}'s readings by times stored: {copies}"
            assert all(hello.model for hello in device.relay.hellos[1:]), "it started with no model"
            times: dict[int, dict[int, float]] = defaultdict(dict)
            for boot, seq, _, time_ms in rows:
                times[boot][seq] = time_ms / 1000
            for boot, heard in times.items():
                unbroken = next(seq for seq in itertools.count() if seq not in heard)
                if boot in device.killed_at:
                    losses.append(device.killed_at[boot] - heard[max(min(heard), unbroken - 1)])
                else:
                    assert unbroken == len(heard), f"{device.name} lost reading {unbroken}"
        total = sum(map(len, acknowledged.values()))
        print(f"All {total:,} acknowledged readings are stored once.")
        print(f"The worst of {len(losses) - 1} kills cost {max(losses):.1f} s of readings.")
        assert total
        assert max(losses) <= ALLOWED_LOSS_SECONDS


def _small_disk(folder: Path, megabytes: int) -> Path:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "disk", folder], check=True)
    return folder


def _fill(disk: Path) -> Path:
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(2**16))
    return disk / "filler"


def _spoiler(fault: str, draw: random.Random) -> Spoil:
    share = draw.random()

    def spoil(content: bytes) -> bytes:
        place = int(share * len(content))
        rest = bytes([content[place] ^ 16]) + content[place + 1 :] if "corrupt" in fault else b""
        return content[:place] + rest

    return spoil


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(200), help="default: 0 to 199")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        with tempfile.TemporaryDirectory() as folder:
            again = [sys.executable, "-m", "benchmarks.faults", *sys.argv[1:], "--inside", folder]
            sys.exit(subprocess.run(["unshare", "--map-root-user", "--mount", *again]).returncode)
    with contextlib.closing(Site(options.inside)) as site:
        try:
            run = Run(site)
            ends = Counter(map(run.round, options.seeds))
            run.audit()
        except BaseException:
            for log in site.folder.glob("*.log"):
                print(f"--- {log.name}", *log.read_text().splitlines()[-40:], sep="\n")
            raise
    print(f"Both sensors worked after each of {ends.total()} faults. The rollouts: {dict(ends)}")


if __name__ == "__main__":
    main()
