"""Each feature through the pages, the API and the commands, at the usual size and ten times that.

A page's time is the server's, with the page that it leads to. A job's lasts until it is done.
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import soundfile

from benchmarks._grown import HEARD_DAYS, SENSORS, grown_site
from benchmarks._installation import parser_for
from benchmarks._processes import Site, wait_for

INTERFACES = ("page", "API", "command")
Step = Callable[[], object] | None


class User:
    def __init__(self, site: Site, scale: int) -> None:
        self.folder, self.scale, self.seconds = site.folder, scale, dict[tuple[str, str], float]()
        token = f"Token {site.command('api_token')['token']}"
        self._site = site
        self._program = httpx.Client(
            base_url=f"{site.url}/api/v1/", headers={"Authorization": token}, timeout=900
        )
        self._browser = httpx.Client(base_url=site.url, follow_redirects=True, timeout=900)
        self._browser.get(site.command("sign_in_link")["link"])
        self._browser.headers["X-CSRFToken"] = self._browser.cookies["csrftoken"]

    def page(self, path: str, file: tuple[str, Path] | None = None, **form: Any) -> httpx.Response:
        answer = _send(self._browser, path, file, form)
        assert not any(mark in answer.text for mark in ("errorlist", "notice error")), path
        return answer

    def api(self, path: str, file: tuple[str, Path] | None = None, **body: Any) -> httpx.Response:
        return _send(self._program, path, file, body)

    def command(self, *arguments: object) -> Any:
        result = self._site.command(*arguments)
        assert not result.get("error"), result
        return result

    def newest(self, listing: str) -> int:
        return int(self.api(f"{listing}/?limit=1").json()["results"][0]["id"])

    def finish(self, listing: str, started: object, path: str = "") -> None:
        path = path or f"{listing}/{self.newest(listing)}/"
        wait_for(lambda: self.api(path).json()["state"] not in ("queued", "running"), 900, 0.25)
        assert self.api(path).json()["state"] == "done", self.api(path).text[:500]

    def time(self, feature: str, *steps: Step, repeats: int = 1) -> None:
        for interface, step in zip(INTERFACES, steps, strict=False):
            if step:
                times = [_seconds(step) for _ in range(repeats)]
                self.seconds[feature, interface] = statistics.median(times)

    def look(self, feature: str, page: str, api: str = "") -> None:
        steps = (
            (lambda: self.page(page)) if page else None,
            (lambda: self.api(api)) if api else None,
        )
        self.time(feature, *steps, repeats=3)


def _send(client: httpx.Client, path: str, file: Any, fields: Any) -> httpx.Response:
    if file:
        with file[1].open("rb") as content:
            answer = client.post(path, data=fields, files={file[0]: content})
    else:
        answer = client.post(path, data=fields) if fields else client.get(path)
    assert answer.is_success, (path, answer.text[:500])
    return answer


def _seconds(step: Callable[[], object]) -> float:
    started = time.monotonic()
    step()
    return time.monotonic() - started


def looking(user: User) -> None:
    model, search, rollout = "sounds-v1", user.newest("searches"), user.newest("rollouts")
    now = datetime.now(UTC)
    last_day = f"since={now - timedelta(1):%FT%TZ}&until={now:%FT%TZ}"
    for feature, page, api in [
        ("Overview", "/", "status/"),
        ("Datasets", "/datasets/", "datasets/"),
        ("A dataset's report", "/datasets/2/", "datasets/2/report/"),
        ("Its clips", "/datasets/2/clips/", "datasets/2/clips/"),
        ("Searches", "/searches/", "searches/"),
        ("A search", f"/searches/{search}/", f"searches/{search}/"),
        ("Models", "/models/", "models/"),
        ("A model", f"/models/{model}/", f"models/{model}/"),
        ("Its mistakes", f"/models/{model}/mistakes/", f"models/{model}/mistakes/"),
        ("Two models compared", f"/models/compare/?model={model}&model=sounds-v2", ""),
        ("Sensors", "/sensors/", "sensors/"),
        ("A sensor", "/sensors/1/", "sensors/1/"),
        ("Rollouts", "/rollouts/", "rollouts/"),
        ("A rollout", f"/rollouts/{rollout}/", f"rollouts/{rollout}/"),
        ("History", "/rollouts/history/", "history/"),
        ("Map, and a day's frame", "/map/", f"frames/?{last_day}"),
        ("A sensor's report", f"/reports/?{_heard(user)}", f"sound/?{_heard(user)}"),
        ("The fleet's report", "/reports/", "sound/"),
        ("Alerts", "/alerts/", "alerts/"),
        ("Storage", "/storage/", "storage/"),
        ("Audit log", "/audit/", ""),
    ]:  # fmt: skip
        user.look(feature, page, api)


def _first_day(user: User) -> str:
    return f"{datetime.now(UTC) - timedelta(HEARD_DAYS * user.scale):%F}"


def _heard(user: User) -> str:
    return f"sensor=s0&first={_first_day(user)}"


def datasets(user: User) -> None:
    page, api, command, finish = user.page, user.api, user.command, user.finish
    archive = "upload", user.folder / "clips.zip"
    user.time(
        "Import a dataset",
        lambda: finish("datasets", page("/datasets/import/", archive, name="a")),
        lambda: finish("datasets", api("datasets/", archive, name="b")),
        lambda: command("import_dataset", archive[1], "--name", "c"),
    )
    user.time(
        "Combine two",
        lambda: finish("datasets", page("/datasets/combine/", name="d", combine=[1, 2])),
        lambda: finish("datasets", api("datasets/", name="e", combine=["street", "sounds"])),
        lambda: command("combine_datasets", "street", "sounds", "--name", "f"),
    )
    user.time(
        "Merge two classes",
        lambda: page("/datasets/3/edit/", edit="rename-class", name="class 1", to="class 2"),
        lambda: api("datasets/4/edit/", edit="rename-class", name="class 1", to="class 2"),
        lambda: command("edit_dataset", "c", "rename-class", "class 1", "class 2"),
    )
    user.time(
        "Remake folds",
        lambda: page("/datasets/3/edit/", edit="remake-folds"),
        lambda: api("datasets/4/edit/", edit="remake-folds"),
        lambda: command("edit_dataset", "c", "remake-folds"),
    )
    user.time(
        "Look for wrong labels",
        lambda: finish("", page("/datasets/3/review/", go=1), "datasets/3/review/"),
        lambda: finish("", api("datasets/4/review/", go=1), "datasets/4/review/"),
        lambda: command("check_dataset", "c"),
    )
    user.look("The likely wrong labels", "/datasets/3/review/", "datasets/3/review/")
    user.time(
        "Export a dataset",
        None,
        lambda: api("datasets/3/export/"),
        lambda: command("export_dataset", "a", "--out", user.folder / "out.zip"),
    )
    user.time("Delete a dataset", lambda: page("/datasets/6/delete/", go=1))


def models(user: User) -> None:
    page, api, command, finish = user.page, user.api, user.command, user.finish
    run = {"architecture": "compact-w8-d2-t20", "epochs": 1}
    user.time(
        "Train for an epoch",
        lambda: finish("searches", page("/searches/train/", None, dataset=2, **run)),
        lambda: finish("searches", api("searches/train/", None, dataset="sounds", **run)),
        lambda: command("train", "sounds", "--arch", run["architecture"], "--epochs", 1),
    )
    asked: dict[str, Any] = {"target": "esp32-s3", "space": "compact", "budget": 30}
    user.time(
        "Search for 30 s",
        lambda: finish("searches", page("/searches/new/", dataset=2, **asked)),
        lambda: finish("searches", api("searches/", dataset="sounds", **asked)),
        lambda: command("search", "sounds", "--target", "esp32-s3", "--budget", 30),
    )
    user.time(
        "Score on a dataset",
        lambda: finish("assessments", page("/models/sounds-v1/score/", dataset=2)),
        lambda: finish("assessments", api("assessments/", model="sounds-v1", dataset="sounds")),
        lambda: command("score_model", "sounds-v1", "sounds"),
    )
    user.look("Scores on datasets", "/assessments/1/", "assessments/")
    noise = np.random.default_rng(0).normal(0, 0.1, 16_000 * 60 * user.scale)
    soundfile.write(sound := user.folder / "noise.wav", noise, 16_000)
    user.time(
        "Classify a file",
        lambda: api("models/sounds-v1/classify/", ("file", sound), spectrogram=True),
        lambda: api("models/sounds-v1/classify/", ("file", sound)),
        lambda: command("classify", "sounds-v1", sound),
    )
    user.time(
        "Download a model",
        None,
        lambda: [api(f"models/sounds-v1/{it}/") for it in ("tflite", "bundle", "header", "card")],
        lambda: command("export", "sounds-v1", "--out", user.folder / "model"),
    )
    user.time(
        "Estimate an architecture",
        None,
        lambda: api(f"architectures/compact/?classes={10 * user.scale}"),
        lambda: command("describe", "compact", "--classes", 10 * user.scale),
    )
    user.time(
        "Delete a model",
        lambda: page("/models/sounds-v3/delete/", go=1),
        None,
        lambda: command("delete_model", "sounds-v4"),
    )


def fleet(user: User) -> None:
    page, api, command = user.page, user.api, user.command
    user.time(
        "Check a rollout",
        None,
        lambda: api("rollouts/check/", model="sounds-v1", all=True),
        lambda: command("rollout", "sounds-v1", "--all", "--check"),
    )
    first = user.newest("rollouts") + 1
    user.time(
        "Roll out to all",
        lambda: page("/models/sounds-v1/roll-out/", to="all"),
        lambda: api("rollouts/", model="sounds-v2", all=True),
        lambda: command("rollout", "sounds-v1", "--all"),
    )
    user.time(
        "Roll back",
        lambda: page(f"/rollouts/{first - 1}/roll-back/", go=1),
        lambda: api(f"rollouts/{first - 2}/roll-back/", go=1),
        lambda: command("change_rollout", first - 3, "roll-back"),
    )
    user.time(
        "Add a sensor",
        lambda: page("/sensors/new/", name="a", latitude=52, longitude=5),
        lambda: api("sensors/", name="b", latitude=52, longitude=5),
        lambda: command("add_sensor", "c", "--lat", 52, "--lon", 5),
    )
    user.time(
        "Calibrate one",
        lambda: page("/sensors/1/calibrate/", sensitivity_dbfs=-26, earlier_too=True),
        lambda: api("sensors/2/calibrate/", sensitivity_dbfs=-26, earlier_too=True),
        lambda: command("calibrate", "s2", "--sensitivity", -26, "--earlier-too"),
    )
    board: dict[str, Any] = {"ssid": "net", "board": "esp32-s3", "server": "https://escnas.example"}
    options = [f"--{name}={value}" for name, value in board.items()]
    user.time(
        "Make an ESP32 image",
        lambda: page("/sensors/9/esp32/", **board),
        lambda: api("sensors/9/esp32-image/", **board),
        lambda: command("esp32_image", "s8", *options, "--out", user.folder / "nvs.bin"),
    )
    user.time("Delete a sensor", lambda: page("/sensors/5/delete/", go=1))
    user.time(
        "Acknowledge all alerts",
        lambda: page(f"/alerts/{user.newest('alerts')}/and-earlier/", go=1),
    )
    out, first_day = user.folder / "out.csv", _first_day(user)
    options = ["--sensor", "s0", "--first", first_day, "--out", str(out)]
    for kind in ("readings", "events"):
        user.time(
            f"Export a sensor's {kind}",
            None,
            partial(api, f"exports/{kind}/csv/?{_heard(user)}"),
            partial(command, "export_sound", kind, *options),
        )
    user.time(
        "Export the fleet's levels",
        None,
        lambda: api("exports/levels/csv/"),
        lambda: command("export_sound", "levels", "--out", out),
    )
    tables = [_sensor_table(user, prefix) for prefix in "xyz"]
    user.time(
        "Import as many sensors again",
        lambda: page("/sensors/import/", ("file", tables[0])),
        lambda: api("sensors/import/", ("file", tables[1])),
        lambda: command("import_sensors", tables[2]),
    )


def _sensor_table(user: User, prefix: str) -> Path:
    rows = (f"{prefix}{n},52.{n},4.{n},ward {n % 20}\n" for n in range(SENSORS * user.scale))
    (path := user.folder / f"{prefix}.csv").write_text("name,lat,lon,groups\n" + "".join(rows))
    return path


def upkeep(user: User) -> None:
    backup = user.folder / "backup.zip"
    user.time("Back up", None, None, lambda: user.command("backup", backup))
    (folder := user.folder / "restored").mkdir()
    user.time("Restore", None, None, lambda: Site(folder).command("restore", backup)["rows"])


def at_size(esc50: Path, scale: int) -> dict[tuple[str, str], float]:
    with grown_site(esc50, scale) as site:
        user = User(site, scale)
        for part in (looking, upkeep, datasets, models, fleet):
            part(user)
        return user.seconds


def main() -> None:
    esc50 = parser_for(__doc__, timed=False).parse_args().datasets / "esc50"
    # A process for each size, because Django is set up only once in each.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        usual, large = pool.map(at_size, [esc50] * 2, [1, 10])
    print("| Seconds: usual, then ten times |", " | ".join(INTERFACES), "|")
    for feature in dict.fromkeys(feature for feature, _ in usual):
        keys = [(feature, interface) for interface in INTERFACES]
        cells = (f"{usual[key]:.2f}, {large[key]:.2f}" if key in usual else "" for key in keys)
        print(f"| {feature} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
