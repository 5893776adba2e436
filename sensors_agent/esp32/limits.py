"""What an ESP32-S3 has room for. The firmware, the virtual board and the server all read these."""

from dataclasses import dataclass

from sensors_agent.frontend import FrontEnd, LogMel, Waveform
from sensors_agent.protocol import Abilities, Microcontroller

KIB = 1024
HARDWARE = "ESP32-S3"
MAX_CLASSES = 128
MAX_SAMPLE_RATE = 48_000
SECTOR_BYTES, PIECE_BYTES = 4 * KIB, 2 * KIB
RECORD_BYTES = 2 * SECTOR_BYTES
SLOTS = 3
RESAMPLER_BYTES = 12 * KIB  # at most, from 48 kHz or less to 8 kHz or more
# Each by its name in the TFLite schema, and in MicroMutableOpResolver's Add… methods.
OPERATORS = {
    "ADD": "Add", "AVERAGE_POOL_2D": "AveragePool2D", "CONCATENATION": "Concatenation",
    "CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "FULLY_CONNECTED": "FullyConnected", "HARD_SWISH": "HardSwish", "LOGISTIC": "Logistic",
    "MAX_POOL_2D": "MaxPool2D", "MEAN": "Mean", "MUL": "Mul", "PAD": "Pad", "RESHAPE": "Reshape",
    "SLICE": "Slice", "SOFTMAX": "Softmax", "STRIDED_SLICE": "StridedSlice",
    "TRANSPOSE": "Transpose",
}  # fmt: skip
FRONT_END_TYPES = ("waveform", "log_mel", "kaldi_mel")  # those that core/bundle.cc parses

NVS_OFFSET, NVS_BYTES, NVS_NAMESPACE = 0x9000, 0x6000, "escnas"
# With no certificate, the public authorities must vouch for the server.
NVS_KEYS = ("ssid", "password", "server", "code", "certificate")


@dataclass(frozen=True)
class Board:
    title: str
    workspace_bytes: int  # for the front end, the arena and the kernels' scratch
    queue_bytes: int
    slot_bytes: int

    @property
    def flash_bytes(self) -> int:
        return RECORD_BYTES + SLOTS * self.slot_bytes

    @property
    def abilities(self) -> Abilities:
        room = Microcontroller(self.workspace_bytes, self.slot_bytes, MAX_CLASSES)
        return Abilities(None, MAX_SAMPLE_RATE, list(OPERATORS), room, list(FRONT_END_TYPES))


# By the names of the targets that search for them.
BOARDS = {
    "esp32-s3": Board("ESP32-S3", 170 * KIB, 14 * KIB, 256 * KIB),
    "esp32-s3-psram": Board("ESP32-S3 with 8 MB of PSRAM", 4608 * KIB, 1024 * KIB, 1152 * KIB),
}


def front_end_bytes(front_end: FrontEnd) -> int:
    """No less than the core takes from the workspace."""
    if isinstance(front_end, Waveform):
        return RESAMPLER_BYTES + 4 * front_end.window_samples + 64
    per_frame = 2 * front_end.mels
    tables = 18 * front_end.fft_size + 24 * front_end.mels
    if isinstance(front_end, LogMel):
        per_frame += 12  # FFT bins 0 and 1, kept until the window's mean is known
    else:
        tables += 4 * front_end.fft_size  # the taper
    return RESAMPLER_BYTES + front_end.frames * per_frame + tables + 256
