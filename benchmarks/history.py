"""Pages and history queries with 2 and 20 million synthetic readings, and the bytes of each.

Fifty sensors read every 2 s up to now, so the larger set reaches ten times as far back. Readings go
through the server's own filing. Set BENCHMARK_DATABASE_URL to an empty database for PostgreSQL.
"""

import time
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np

from benchmarks._crowd import CLASSES, site_with_sensors

SENSORS, WINDOW_MS, REPEATS = 50, 2012, 20


def fill(model: int, now_ms: int, first: int, last: int, sensors: int = SENSORS) -> None:
    """Each sensor's windows, counted back from now."""
    from devices.models import Sensor
    from devices.readings.filing import file_records
    from devices.readings.records import Layouts

    layout, random = Layouts()[model], np.random.default_rng(first)
    for sensor in Sensor.objects.order_by("pk").values_list("pk", flat=True)[:sensors]:
        for ago in np.array_split(np.arange(last, first, -1), (last - first) // 40_000):
            records = np.zeros(len(ago), layout.dtype)
            records["sensor"], records["boot"] = sensor, 2**46 + sensor
            records["time"], records["seq"] = now_ms - ago * WINDOW_MS, 10**7 - ago
            records["level"] = random.normal(-650, 60, len(ago))
            records["peak"] = records["level"] + random.integers(0, 120, len(ago))
            records["scores"] = random.integers(0, 12, (len(ago), CLASSES))
            heard = random.integers(0, CLASSES, len(ago)).repeat(4)[: len(ago)]
            records["scores"][np.arange(len(ago)), heard] = random.integers(100, 256, len(ago))
            file_records(layout, records)


def addresses() -> dict[str, str]:
    now = datetime.now(UTC)
    month = f"first={(now - timedelta(days=30)).date()}"

    def frame(span: timedelta) -> str:
        return f"/api/v1/frames/?since={now - span:%FT%TZ}&until={now:%FT%TZ}"

    return {
        "overview": "/",
        "fleet": "/sensors/",
        "sensor": "/sensors/7/",
        "storage": "/storage/",
        "readings of one": "/api/v1/readings/?sensor=s7",
        "readings of all, earlier": f"/api/v1/readings/?until={now - timedelta(hours=9):%FT%TZ}",
        "frame of a minute": frame(timedelta(minutes=1)),
        "frame of a day": frame(timedelta(days=1)),
        "report, one sensor": "/reports/?sensor=s7",
        "report, one sensor, a month": f"/reports/?sensor=s7&{month}",
        "report, 20 sensors, a month": f"/reports/?group=district&{month}",
        "report, all": "/reports/",
        "report, all, a month": f"/reports/?{month}",
    }


def main() -> None:
    with (
        site_with_sensors(SENSORS) as (site, model),
        httpx.Client(base_url=site.url, headers={"Connection": "close"}) as browser,
    ):
        from devices.readings.storage import database_bytes

        browser.get(site.command("sign_in_link")["link"])
        now_ms, empty, filled = round(time.time() * 1000), database_bytes(), 0
        tails: dict[str, list[float]] = {name: [] for name in addresses()}
        for total in (2_000_000, 20_000_000):
            fill(model, now_ms, filled, filled := total // SENSORS)
            print(
                f"{total:,} readings: {(database_bytes() - empty) / total:.1f} bytes each",
                flush=True,
            )
            for name, address in addresses().items():
                answers = [browser.get(address).raise_for_status() for _ in range(REPEATS + 1)][1:]
                tails[name].append(
                    np.percentile([a.elapsed.total_seconds() * 1000 for a in answers], 95)
                )
        for name, (small, large) in tails.items():
            print(f"{name}: p95 {small:.0f} ms, then {large:.0f} ms ({large / small:.1f} times)")


if __name__ == "__main__":
    main()
