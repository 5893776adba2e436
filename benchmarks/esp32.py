"""Instructions that the ESP32 agent's front end takes, on 32-bit RISC-V under qemu-user."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks._riscv import COMPILER, TARGET
from nas.engine.architectures import spaces
from nas.engine.hardware import timing
from sensors_agent.esp32.virtual.build import CORE, FLAGS
from sensors_agent.frontend import KaldiMel, MelFrontEnd, window_seconds

DEFAULT = "compact-w24-d3-f8-t20"
BACKBONE = "mn04-int8"
PAPER = ("urban-small-32", "urban-small-64", "urban-medium-104")
HERTZ = 240e6
CYCLES_PER_INSTRUCTION = 2  # a cautious guess for an in-order core whose floats take four cycles


def get_spec_fields(front_end: MelFrontEnd) -> dict[str, object]:
    """Return the core's `FrontEndSpec` for `front_end`, as core/bundle.cc would parse it."""
    names = ["sample_rate", "window_samples", "fft_size", "hop", "mels", "frames"]
    fields: dict[str, object] = {"type": f"escnas::FrontEndType::k{type(front_end).__name__}"}
    if isinstance(front_end, KaldiMel):
        names += ["frame_samples", "high_hz", "preemphasis", "peak_power"]
    else:
        names += ["low_hz", "floor_db"]
        fields |= {"frame_samples": front_end.fft_size, "high_hz": front_end.sample_rate / 2}
    return fields | {name: getattr(front_end, name) for name in names}


def instructions(front_end: MelFrontEnd, rate: int, windows: int) -> Counter[str]:
    """By function. qemu logs each block of code once as it translates it, and each time it runs."""
    assignments = ",".join(
        f"spec.{name}={value}{'f' if isinstance(value, float) else ''}"
        for name, value in get_spec_fields(front_end).items()
    )
    sources = [Path(__file__).with_name("esp32_ear.cc")]
    sources += [CORE / f"{name}.cc" for name in ("front_end", "spectrum", "meter", "resampler")]
    defines = [f"-DSET_FRONT_END_FIELDS={assignments}", f"-DMICROPHONE_RATE={rate}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plain.ld").write_text(
            "ENTRY(_start) SECTIONS { . = 0x10000; .text : { *(.text* .rodata* .srodata*) }"
            " . = ALIGN(4096); .data : { __global_pointer$ = . + 2048; *(.sdata* .data*) } }"
        )
        options = [*defines, f"-DWINDOWS={windows}", "-nostartfiles", "-Tplain.ld", "-lm"]
        subprocess.run([COMPILER, *TARGET, *FLAGS, *sources, *options], cwd=folder, check=True)
        sizes, counts, block = Counter[int](), Counter[str](), None
        # Through a pipe, because the log of a 5 s window takes hundreds of megabytes.
        command = ["qemu-riscv32", "-d", "in_asm,exec,nochain", "a.out"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as qemu:
            for line in qemu.stderr or ():
                if line.startswith("0x"):
                    block = block or int(line[:10], 16)
                    sizes[block] += 1
                elif ran := re.match(r"Trace .*?/(\w+)/.*\] (.*)", line):
                    counts[ran[2]] += sizes[int(ran[1], 16)]
                    block = None
        if qemu.returncode:
            raise subprocess.CalledProcessError(qemu.returncode, command)
    return counts


def per_second(front_end: MelFrontEnd, rate: int) -> dict[str, float]:
    """The difference between two runs leaves out setting up."""
    counts = instructions(front_end, rate, 3) - instructions(front_end, rate, 1)
    parts = dict.fromkeys(("Spectrum", "FrontEnd", "Meter", "Resampler", "other"), 0.0)
    for function, count in counts.items():
        part = next((name for name in parts if name in function), "other")
        part = "Resampler" if "3dot" in function else part
        parts[part] += count / 2 / window_seconds(front_end)
    return parts


def main() -> None:
    for name, rate in (
        (DEFAULT, 16_000),
        (DEFAULT, 48_000),
        (PAPER[1], 48_000),
        (BACKBONE, 32_000),
        (BACKBONE, 48_000),
    ):
        architecture = spaces.build_by_name(name, 10)
        assert isinstance(architecture.front_end, MelFrontEnd)
        parts = per_second(architecture.front_end, rate)
        total, seconds = sum(parts.values()), window_seconds(architecture.front_end)
        print(f"{name}, microphone at {rate} Hz: {total / 1e6:.2f} M instructions a second")
        print("  " + ", ".join(f"{part} {count / 1e6:.2f}" for part, count in parts.items()))
        ear = total * CYCLES_PER_INSTRUCTION / HERTZ
        network = timing.estimate_latency(architecture, "esp32-s3").network_ms / 1000 / seconds
        print(f"  Estimated share of a core: {ear:.1%} + {network:.1%} for the network")
    for model, time in timing.ESP32_TIMINGS:
        if model.name in PAPER:
            whole, front = time.total_ms / 3000, time.front_end_ms / 3000
            print(f"{model.name}, as published: {whole:.0%}, of which {front:.1%} is its front end")


if __name__ == "__main__":
    main()
