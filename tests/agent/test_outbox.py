import resource
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from hypothesis import settings
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from nas.engine.architectures.compact import _RANGES
from sensors_agent import outbox
from sensors_agent.outbox import Outbox
from sensors_agent.protocol import Reading

CAPACITY = 150


def reading(seq):
    return Reading(1, seq, 0.0, 1, b"\x01", -40.0)


def drain(box):
    received = []
    while message := box.next_message():
        received += [sent.seq for sent in message]
        box.acknowledge()
    return received


@contextmanager
def disk_that_takes_nothing():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (512, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class OutboxAgainstAServer(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "outbox.sqlite3"
        self.outbox = Outbox(self.path, CAPACITY)
        self.count, self.received, self.in_flight = 0, set(), None

    @rule()
    def hear_some(self):
        for _ in range(self.count % 70 + 1):
            self.outbox.add(reading(self.count))
            self.count += 1

    @rule()
    def send_perhaps_again(self):
        self.in_flight = self.outbox.next_message()

    @rule()
    def acknowledge(self):
        if self.in_flight:
            self.received |= {sent.seq for sent in self.in_flight}
            self.outbox.acknowledge()
        self.in_flight = None

    @rule()
    def save(self):
        self.outbox.save()

    @rule()
    def restart(self):
        self.outbox.close()
        self.outbox, self.in_flight = Outbox(self.path, CAPACITY), None

    @invariant()
    def stays_within_its_cap(self):
        assert self.outbox.losses.stored <= CAPACITY

    def teardown(self):
        missing = set(range(self.count)) - self.received - set(drain(self.outbox))
        assert len(missing) <= self.outbox.losses.readings, "every loss is counted"
        assert self.count > CAPACITY or not self.outbox.losses.readings
        self.outbox.close()
        self.folder.cleanup()


TestOutbox = OutboxAgainstAServer.TestCase
TestOutbox.settings = settings(max_examples=25, stateful_step_count=30)


def test_it_holds_a_week_of_the_shortest_windows():
    assert 7 * 24 * 3600 / (_RANGES["tenths"][0] / 10) <= outbox.MAX_READINGS


def test_past_its_cap_it_drops_the_oldest_and_remembers_how_many(tmp_path):
    with closing(Outbox(tmp_path / "box", capacity=30)) as box:
        for seq in range(50):
            box.add(reading(seq))
    with closing(Outbox(tmp_path / "box")) as box:
        assert (box.losses.readings, box.waiting) == (20, 30)
        assert drain(box) == list(range(20, 50))


def test_a_live_reading_goes_in_the_next_message_whatever_the_backlog(tmp_path):
    with closing(Outbox(tmp_path / "box")) as box:
        for seq in range(5000):
            box.add(reading(seq))
        for seq in range(5000, 5003):
            box.add(reading(seq))
            box.save()
            message = box.next_message()
            assert message[-1].seq == seq
            assert len(message) == 100
            box.acknowledge()


def test_while_the_link_is_up_nothing_is_written(tmp_path):
    with closing(Outbox(tmp_path / "box")) as box:
        stamps = [file.stat().st_mtime_ns for file in sorted(tmp_path.iterdir())]
        for seq in range(20):
            box.add(reading(seq))
            assert drain(box) == [seq]
            box.save()
        assert [file.stat().st_mtime_ns for file in sorted(tmp_path.iterdir())] == stamps


def test_on_a_full_disk_it_still_drains_and_holds_what_it_can_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSAVED", 200)
    monkeypatch.setattr(outbox.log, "disabled", True)  # pytest's capture is a file too
    box = Outbox(tmp_path / "box")
    for seq in range(150):
        box.add(reading(seq))
    box.save()
    with disk_that_takes_nothing():
        for seq in range(150, 400):
            box.add(reading(seq))
        box.save()
        received = drain(box)
        box.save()
        assert box.waiting == 0
    assert set(received) == {*range(150), *range(200, 400)}
    assert box.losses.readings == 50
    box.close()
    with closing(Outbox(tmp_path / "box")) as box:
        assert box.waiting == 0


def test_damage_is_counted_and_the_sensor_carries_on(tmp_path):
    path = tmp_path / "outbox.sqlite3"
    with closing(Outbox(path)) as box:
        for seq in range(3):
            box.add(reading(seq))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE waiting SET body = x'c1' WHERE id = 2")
    with closing(Outbox(path)) as box:
        box.next_message()  # and the link drops before the answer
        assert (drain(box), box.losses.readings) == ([0, 2], 1)
        box.add(reading(3))
    path.write_bytes(b"worn out " * 1000)
    with closing(Outbox(path)) as box:
        box.add(reading(4))
        assert (drain(box), box.losses.readings) == ([4], 2)
    assert (tmp_path / "outbox.damaged").read_bytes().startswith(b"worn out")
