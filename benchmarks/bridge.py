"""What a fleet of 100,000 costs a web process that holds none of its sensors. Synthetic news."""

import time

import msgspec

from benchmarks._crowd import site_with_sensors

SENSORS, PAUSE_SECONDS, PART = 100_000, 2, 5000


def main() -> None:
    with site_with_sensors(1):
        from devices.live.hub import Heard, Hub

        parts = [
            msgspec.msgpack.encode(
                [Heard(pk, 1_800_000_000_000, ["car_horn"], -41.5) for pk in range(at, at + PART)]
            )
            for at in range(0, SENSORS, PART)
        ]
        for viewers in (0, 1):
            hub = Hub()
            hub.viewers, started = viewers, time.process_time()
            for part in parts * 10:
                hub.learn(msgspec.msgpack.decode(part, type=list[Heard]))
                hub.digest()
            share = (time.process_time() - started) / 10 / PAUSE_SECONDS
            print(f"With {viewers} watching the map: {share:.1%} of a core")
        print(f"From Redis: {sum(map(len, parts)) / PAUSE_SECONDS / 1e6:.1f} MB a second")


if __name__ == "__main__":
    main()
