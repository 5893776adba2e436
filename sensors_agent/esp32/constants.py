"""Writes core/constants.h from the Python agent's own values: `make esp32-constants`."""

import json
import re
from pathlib import Path

from sensors_agent import (
    __version__,
    agent,
    benchmark,
    bundle,
    capture,
    frontend,
    levels,
    link,
    manifest,
    protocol,
    selftest,
    slots,
)
from sensors_agent.esp32 import limits

HEADER = Path(__file__).parent / "core/constants.h"

_BY_TYPE: dict[str, dict[str, object]] = {
    "const char*": {
        "AgentVersion": f"esp32 {__version__}",
        "Hardware": limits.HARDWARE,
        "EnrolPath": protocol.ENROL_PATH,
        "SocketPath": protocol.SOCKET_PATH,
        "AuthScheme": protocol.AUTH_SCHEME,
        "BundleMagic": bundle.MAGIC.decode(),
        "Operators": list(limits.OPERATORS),
        "FrontEnds": limits.FRONT_END_TYPES,
        "NvsNamespace": limits.NVS_NAMESPACE,
        **{f"Nvs{key.title()}": key for key in limits.NVS_KEYS},
    },
    "uint64_t": {
        "Second": 10**6,
        "MaxId": 2**53 - 1,
        "HeartbeatSeconds": protocol.HEARTBEAT_SECONDS,
        "AckSeconds": link.ACK_SECONDS,
        "MaxBackoffSeconds": link.MAX_BACKOFF_SECONDS,
        "RefusedBackoffSeconds": link.REFUSED_BACKOFF_SECONDS,
        "StuckSeconds": agent.STUCK_SECONDS,
        "StableSeconds": agent.STABLE_SECONDS,
        "MissingSeconds": capture.MISSING_SECONDS,
        "FlatSeconds": capture.FLAT_SECONDS,
    },
    "uint32_t": {
        "Protocol": protocol.VERSION,
        "BundleFormat": bundle.FORMAT,
        "MaxCrashes": slots.MAX_CRASHES,
        "GoodWindows": agent.GOOD_WINDOWS,
        "MaxClasses": limits.MAX_CLASSES,
        "MaxSampleRate": limits.MAX_SAMPLE_RATE,
        "ProfilePoints": selftest.PROFILE_POINTS,
        "ProbeWindows": protocol.PROBE_WINDOWS,
        "Mixers": benchmark.MIXERS,
    },
    "size_t": {
        "HeaderBytes": bundle.HEADER.size,
        "SignatureBytes": bundle.SIGNATURE_BYTES,
        "PublicKeyBytes": 65,
        "SectorBytes": limits.SECTOR_BYTES,
        "RecordBytes": limits.RECORD_BYTES,
        "PieceBytes": limits.PIECE_BYTES,
        **{
            f"{prefix}{size.title()}Bytes": getattr(limits.BOARDS[name], f"{size}_bytes")
            for prefix, name in (("", "esp32-s3"), ("Psram", "esp32-s3-psram"))
            for size in ("workspace", "queue", "flash")
        },
    },
    "int": {"FinalCloses": link.FINAL_CLOSES},
    "float": {
        "Tiny": frontend.TINY.item(),
        "KaldiFloor": frontend.KALDI_FLOOR,
        "KaldiOffset": frontend.KALDI_OFFSET,
        "KaldiScale": frontend.KALDI_SCALE,
        "ScoreSteps": manifest.SCORE_STEPS,
        "FeatureTolerance": selftest.FEATURE_TOLERANCE,
        "ScoreTolerance": selftest.SCORE_TOLERANCE,
        "SilenceDb": levels.SILENCE_DB,
        "LoudestDb": levels.LOUDEST_DB,
    },
    "double": {
        "FastSeconds": levels.FAST_SECONDS,
        "HighPassHz": levels.HIGH_PASS_HZ,
        "LowPassHz": levels.LOW_PASS_HZ,
    },
    "Probe": {"Probes": benchmark.probes()},
}


def header() -> str:
    lines = [
        "// Written by `make esp32-constants`, from the Python agent. Do not edit it.",
        "#pragma once\n\n#include <stddef.h>\n#include <stdint.h>\n",
        "#define ESCNAS_EACH_OPERATOR(X) " + " ".join(f"X({n})" for n in limits.OPERATORS.values()),
        "\nnamespace escnas {\n",
        "struct Probe {\n  uint32_t pitch, sweep, pulse;\n  float noise;\n};\n",
    ]
    for kind, values in _BY_TYPE.items():
        for name, value in values.items():
            brackets = "[]" if isinstance(value, list | tuple) else ""
            literal = json.dumps(value).replace("[", "{").replace("]", "}")
            if kind in ("float", "Probe"):
                literal = re.sub(r"(\.\d+)?e-\d+|\.\d+", r"\g<0>f", literal)
            lines.append(f"constexpr {kind} k{name}{brackets} = {literal};")
    return "\n".join([*lines, "\n}  // namespace escnas\n"])


if __name__ == "__main__":
    HEADER.write_text(header())
