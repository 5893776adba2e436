"""The messages between a sensor and the server. docs/protocol.md describes the exchange."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from sensors_agent.errors import InputError

VERSION = 1
ENROL_PATH = "/api/v1/enrol/"
SOCKET_PATH = "/ws/sensor/"
AUTH_SCHEME = "Sensor"

MAX_MESSAGE_BYTES = 256 * 1024
MAX_READINGS_PER_MESSAGE = 100
MAX_MESSAGES_PER_SECOND, MAX_READINGS_PER_SECOND = 50, 2000  # past these, the server reads slower
MAX_CLASSES = 1000
MAX_TEXT_CHARS = 100
MAX_REASON_CHARS = 500
MAX_COMPARED_LABELS = 250
MAX_PIECE_BYTES = 64 * 1024
PROBE_WINDOWS = 32
HEARTBEAT_SECONDS = 5
# What an agent supports if its hello has no `front_ends`. Never add to this.
DEFAULT_FRONT_END_TYPES = ("waveform", "log_mel", "raw", "librosa_mel")

CLOSE_UNKNOWN_SENSOR = 4401
CLOSE_REPLACED = 4409
CLOSE_OTHER_VERSION = 4426

Id = Annotated[int, Meta(ge=0, lt=2**53)]  # exact in JavaScript too
UnixTime = Annotated[float, Meta(ge=0, le=2**33)]
_PRINTABLE = r"\A[^\x00-\x1f]*\Z"
ShortText = Annotated[str, Meta(max_length=MAX_TEXT_CHARS, pattern=_PRINTABLE)]
Reason = Annotated[str, Meta(max_length=MAX_REASON_CHARS, pattern=_PRINTABLE)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]
Uptime = Annotated[float, Meta(ge=0, le=2**31)]  # seconds on a clock that is never set
Decibels = Annotated[float, Meta(ge=-200, le=200)]
Milliseconds = Annotated[float, Meta(ge=0, le=1e6)]
Scores = Annotated[bytes, Meta(min_length=1, max_length=MAX_CLASSES)]  # a byte per class
LabelCounts = Annotated[dict[ShortText, Count], Meta(max_length=MAX_COMPARED_LABELS)]
Microphone = Literal["ok", "silent", "missing"]


class Reading(Struct, frozen=True):
    boot: Id
    seq: Id
    time: UnixTime  # at the window's end
    model: Id
    scores: Scores
    level_db: Decibels  # LAeq
    clock: Id | None = None  # the same for as long as `uptime` counts from the same moment
    uptime: Uptime | None = None
    max_db: Decibels | None = None  # LAFmax


class Microcontroller(Struct, frozen=True):
    """It runs one int8 model at a time. esp32/limits.py says what else that rules out."""

    workspace_bytes: Count
    slot_bytes: Count
    classes: Count


class Abilities(Struct, frozen=True):
    """What a model may ask of a sensor. None sets no limit, except in `front_ends`."""

    memory_bytes: Count | None = None
    sample_rate: Count | None = None
    operators: Annotated[list[ShortText], Meta(max_length=500)] | None = None
    microcontroller: Microcontroller | None = None
    front_ends: Annotated[list[ShortText], Meta(max_length=100)] | None = None

    def supports_front_end(self, type_name: str) -> bool:
        """Return whether the agent can parse a manifest whose `front_end.type` is `type_name`."""
        supported = DEFAULT_FRONT_END_TYPES if self.front_ends is None else self.front_ends
        return type_name in supported


class Hello(Struct, tag="hello"):
    protocol: int
    agent: ShortText
    hardware: ShortText
    model: Id | None
    shadow: Id | None = None  # the delivery that it runs in shadow
    boot: Id = 0
    clock: Id | None = None
    uptime: Uptime | None = None
    abilities: Abilities = Abilities()


class Readings(Struct, tag="readings"):
    id: Id
    readings: Annotated[list[Reading], Meta(min_length=1, max_length=MAX_READINGS_PER_MESSAGE)]
    uptime: Uptime | None = None


class Report(Struct, tag="report"):
    delivery: Id
    state: Literal["started", "done", "failed"]
    reason: Reason = ""
    latency_ms: Milliseconds | None = None


class Health(Struct, frozen=True):
    microphone: Microphone = "ok"
    cpu_percent: Annotated[float, Meta(ge=0, le=100)] | None = None
    memory_bytes: Count | None = None  # the agent's own
    free_memory_bytes: Count | None = None
    temperature_c: Annotated[float, Meta(ge=-300, le=1000)] | None = None
    free_disk_bytes: Count | None = None
    waiting_readings: Count = 0
    # Totals, which a restart does not reset.
    dropped_windows: Count = 0
    dropped_readings: Count = 0
    versions: Annotated[dict[ShortText, ShortText], Meta(max_length=10)] = {}


class Heartbeat(Struct, tag="heartbeat"):
    health: Health = Health()
    time: UnixTime | None = None
    uptime: Uptime | None = None


class Comparison(Struct, tag="comparison"):
    """A shadow model against the active one: totals since `run` began."""

    delivery: Id
    run: Id
    windows: Count
    agreed: Count
    active: LabelCounts
    shadow: LabelCounts


class Figures(Struct, frozen=True):
    front_end_ms: tuple[Milliseconds, Milliseconds]  # median and 95th percentile
    network_ms: tuple[Milliseconds, Milliseconds]
    peak_memory_bytes: Count
    scores: Annotated[list[Scores], Meta(min_length=PROBE_WINDOWS, max_length=PROBE_WINDOWS)]


class Measured(Struct, tag="measured"):
    benchmark: Id
    figures: Figures | None = None
    reason: Reason = ""  # why there are none


class Fetch(Struct, tag="fetch"):
    """For a sensor that has no memory for a second connection."""

    of: Literal["delivery", "benchmark"]
    id: Id
    offset: Count
    size: Annotated[int, Meta(ge=1, le=MAX_PIECE_BYTES)]


class Piece(Struct, tag="piece"):
    offset: Count
    total: Count  # 0 when there is no such bundle for this sensor
    data: bytes


BundlePath = Annotated[str, Meta(pattern=r"\A/")]


class Assign(Struct, frozen=True, tag="assign"):
    delivery: Id
    model: Id
    path: BundlePath
    shadow: bool = False


class EndShadow(Struct, frozen=True, tag="end_shadow"):
    pass


class Measure(Struct, frozen=True, tag="measure"):
    benchmark: Id
    path: BundlePath


class Ack(Struct, tag="ack"):
    id: Id


class Refusal(Struct, tag="refusal"):
    reason: str


FromSensor = Hello | Readings | Report | Heartbeat | Comparison | Measured | Fetch
FromServer = Assign | EndShadow | Measure | Piece | Ack | Refusal

from_sensor: msgspec.json.Decoder[FromSensor] = msgspec.json.Decoder(FromSensor)
from_server: msgspec.json.Decoder[FromServer] = msgspec.json.Decoder(FromServer)

Message = TypeVar("Message")


def decode(frame: str | bytes, decoder: msgspec.json.Decoder[Message]) -> Message:
    try:
        return decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"Malformed message: {str(error)[:MAX_REASON_CHARS]}") from error


def reason_for(error: object) -> str:
    """An error's text, as a message may carry it."""
    printable = "".join(letter if letter.isprintable() else " " for letter in str(error))
    return " ".join(printable.split())[:MAX_REASON_CHARS]


def encode(message: FromSensor | FromServer) -> str:
    return msgspec.json.encode(message).decode()
