"""A live installation moves from SQLite to PostgreSQL and S3, and back again."""

import contextlib
import zipfile

import pytest

from benchmarks._processes import Site
from benchmarks._services import Cluster
from tests.live.processes import wait_for

UNCHANGED = (
    "datasets/",
    "datasets/1/clips/",
    "searches/",
    "rollouts/",
    "history/",
    "models/street-v1/layers/",
)


def over_tls(site, port):
    site.port, site.url = port, f"https://127.0.0.1:{port}"
    site.serve("--host", "0.0.0.0")


def test_sensors_carry_on_after_each_restore(tmp_path, sound_folder):
    with Cluster(tmp_path) as services, contextlib.ExitStack() as stack:
        for name in ("first", "last"):
            (tmp_path / name).mkdir()
        first, last = (
            stack.enter_context(contextlib.closing(Site(tmp_path / n))) for n in ("first", "last")
        )
        over_tls(first, first.port)
        first.train(sound_folder, 1, architecture="compact-w8-d2", budget=2)
        agent = first.agent(
            "gate", first.add_sensor("gate")["enrol_code"], sound_folder / "siren", "--speed", 5
        )
        first.command("rollout", "street-v1", "--sensor", "gate", "--wait")
        wait_for(lambda: len(first.readings("gate")) > 3)

        old, backup = first, tmp_path / "backup.zip"
        for new in (services.machine("cluster"), last):
            before, readings = [old.api(path) for path in UNCHANGED], old.readings("gate")
            assert old.command("backup", backup)["missing_files"] == []
            assert backup.stat().st_mode & 0o077 == 0
            assert "holds datasets" in old.command("restore", backup)["error"]
            old.server.terminate()
            old.server.wait()
            assert new.command("restore", backup)["files"] >= 31
            over_tls(new, first.port)
            new._token = first._token
            assert [new.api(path) for path in UNCHANGED] == before
            newest = new.readings("gate")[0]["seq"]
            wait_for(lambda new=new, newest=newest: new.readings("gate")[0]["seq"] > newest + 3)
            assert new.readings("gate")[-len(readings) :] == readings
            model = new.command("train", "street", "--arch", "compact-w4-d2", "--budget", 1)[
                "model"
            ]
            assert new.command("rollout", model, "--sensor", "gate", "--wait")["state"] == "done"
            old = new
        assert agent.poll() is None
        assert last.query("SELECT id FROM registry_modelversion ORDER BY 1") == [
            (1,),
            (10_002,),
            (20_003,),
        ]


@pytest.mark.parametrize("damage", ["cut", "flipped", "later"])
def test_a_bad_backup_is_refused_and_a_good_one_then_restores(tmp_path, damage):
    for name in "ab":
        (tmp_path / name).mkdir()
    old, new, good, bad = (
        Site(tmp_path / "a"),
        Site(tmp_path / "b"),
        tmp_path / "good",
        tmp_path / "bad",
    )
    old.command("add_sensor", "gate", "--lat", 1, "--lon", 2)
    old.command("backup", good)
    content = bytearray(good.read_bytes())
    content[content.index(b"tables/devices.Placement/0") + 40] ^= 1
    bad.write_bytes(content if damage == "flipped" else good.read_bytes()[:-30])
    if damage == "later":
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(bad, "w") as copy:
            copy.writestr("about.json", source.read("about.json").replace(b'"0001_', b'"9001_'))
    assert ("later release" if damage == "later" else "not a whole") in new.command("restore", bad)[
        "error"
    ]
    assert new.command("restore", good)["rows"] >= 2
    assert new.query("SELECT name FROM devices_sensor") == [("gate",)]
