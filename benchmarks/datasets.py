"""Importing, paging, training and reviewing at 2,000 and 20,000 clips, and an hour-long file."""

import io
import json
import statistics
import subprocess
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import soundfile

from benchmarks._installation import parser_for
from benchmarks._processes import Site, running_site, wait_for


@contextmanager
def measured(title: str) -> Iterator[None]:
    """Prints the time, and the most that any process of ours held beside mapped files."""
    peak, finished, started = 0, threading.Event(), time.monotonic()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.1):
            with suppress(psutil.Error):
                held = [
                    process.memory_info() for process in psutil.Process().children(recursive=True)
                ]
                peak = max([peak, *(each.rss - each.shared for each in held)])

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        finished.set()
    print(f"{title}: {time.monotonic() - started:.1f} s, {peak / 1e6:,.0f} MB", flush=True)


def write_copies(esc50: Path, copies: int, target: Path) -> None:
    """Each clip several times over, each time shifted, as WAV in a folder per class."""
    with zipfile.ZipFile(target, "w") as archive:
        for path in sorted(esc50.glob("audio/*")):
            samples, rate = soundfile.read(path, dtype="int16")
            for copy in range(copies):
                content = io.BytesIO()
                soundfile.write(content, np.roll(samples, 997 * copy), rate, format="WAV")
                name = f"class {path.stem.split('-')[-1]}/{path.stem}-copy{copy}.wav"
                archive.writestr(name, content.getvalue())


def time_pages(site: Site, dataset: int, model: str) -> None:
    with httpx.Client(base_url=site.url, follow_redirects=True, timeout=60) as client:
        client.get(site.command("sign_in_link")["link"])
        clip = site.api(f"datasets/{dataset}/clips/")["results"][0]
        here = f"/datasets/{dataset}/"
        pages = ["/datasets/", here, f"{here}clips/?page=30", f"{here}clips/?label=class+7"]
        pages += [f"{here}clips/?flag=duplicate", f"{here}review/", f"/models/{model}/"]
        pages += [f"/models/{model}/mistakes/", f"/api/v1{here}sounds/{clip['digest']}/png/"]
        for page in pages:
            times = [client.get(page).raise_for_status().elapsed.total_seconds() for _ in range(5)]
            print(f"  {page[:40]:42}{statistics.median(times) * 1000:5.0f} ms")
    started = time.monotonic()
    site.api(f"clips/{clip['id']}/", {"labels": ["class 7"]}, "PATCH")
    print(f"  {'relabelling a clip':42}{(time.monotonic() - started) * 1000:5.0f} ms")


def at_size(site: Site, esc50: Path, copies: int) -> str:
    name, archive = f"copies{copies}", site.folder / "clips.zip"
    write_copies(esc50, copies, archive)
    print(f"{2000 * copies:,} clips, {archive.stat().st_size / 1e9:.1f} GB")
    token = f"Authorization: Token {site.command('api_token')['token']}"
    with measured("  upload"):
        fields = ["-F", f"name={name}", "-F", f"upload=@{archive}", f"{site.url}/api/v1/datasets/"]
        pk = json.loads(subprocess.check_output(["curl", "-sS", "-H", token, *fields]))["id"]
    with measured("  import"):
        wait_for(lambda: site.api(f"datasets/{pk}/")["state"] == "done", 900, pause=0.5)
    with measured("  training for 10 s, with its preparation and its test"):
        model = str(site.command("train", name, "--budget", 10, "--backbone", "none")["model"])
    with measured("  review"):
        site.command("check_dataset", name)
    time_pages(site, pk, model)
    return model


def flipped_labels(site: Site, esc10: Path, seeds: int = 5) -> None:
    imported, found = site.command("import_dataset", esc10, "--name", "esc10"), []
    clips = site.api(f"datasets/{imported['id']}/clips/?limit=400")["results"]
    for random in map(np.random.default_rng, range(seeds)):
        flipped = [clips[at] for at in random.choice(400, 20, replace=False)]
        for clip in flipped:
            others = [name for name in imported["class_names"] if [name] != clip["labels"]]
            site.api(f"clips/{clip['id']}/", {"labels": [random.choice(others)]}, "PATCH")
        first = {each["clip"] for each in site.command("check_dataset", "esc10")["suspects"][:40]}
        found.append(sum(clip["id"] in first for clip in flipped))
        for clip in flipped:
            site.api(f"clips/{clip['id']}/", {"labels": clip["labels"]}, "PATCH")
    print(f"Of 20 flipped labels in ESC-10, among the first 40 clips: {found}")


def long_file(site: Site, sonyc: Path, model: str) -> None:
    paths = sorted(sonyc.glob("audio/*"))
    for minutes in (6, 60):
        with soundfile.SoundFile(site.folder / "long.wav", "w", 48_000, 1) as file:
            for number in range(6 * minutes):
                file.write(soundfile.read(paths[number % len(paths)])[0])
        with measured(f"classify, {minutes} minutes at 48 kHz"):
            site.command("classify", model, site.folder / "long.wav")


def main() -> None:
    datasets = parser_for(__doc__, timed=False).parse_args().datasets
    with running_site() as site:
        with measured("import_dataset, ESC-50"):
            site.command("import_dataset", datasets / "esc50", "--name", "esc50")
        model = at_size(site, datasets / "esc50", 1)
        long_file(site, datasets / "sonyc-ust-311", model)
        at_size(site, datasets / "esc50", 10)
        flipped_labels(site, datasets / "esc10")


if __name__ == "__main__":
    main()
