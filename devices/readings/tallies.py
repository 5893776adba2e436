"""A tally has a row for each span of time. Tallies add up, so a late reading is simply added."""

import numpy as np

from devices.readings.records import Layout, Records, starts_of

# Columns. Levels are held as energy, which is what averages. A count for each answer follows.
WINDOWS, ENERGY, PEAK, ANSWERS = 0, 1, 2, 3
LOWEST_DB, BIN_DB, BINS = -140, 0.5, 320


def energy(decibels: np.ndarray | float) -> np.ndarray:
    return np.power(10.0, np.divide(decibels, 10))


def decibels(energies: np.ndarray | float) -> np.ndarray:
    """NaN where there was nothing to measure: a gap is not silence."""
    return 10 * np.log10(np.where(np.greater(energies, 0), energies, np.nan))


def rows_of(layout: Layout, records: Records) -> np.ndarray:
    """A tally with a row for each reading."""
    levels = (energy(records[name] / 10) for name in ("level", "peak"))
    return np.column_stack([np.ones(len(records)), *levels, layout.answered(records)])


def row_bytes(layout: Layout) -> int:
    return 4 * (ANSWERS + len(layout.manifest.answers))


def unpack(layout: Layout, content: bytes | memoryview) -> np.ndarray:
    return np.frombuffer(content, "<f4").reshape(-1, row_bytes(layout) // 4)


def combined(layout: Layout, contents: list[bytes]) -> np.ndarray:
    """Equally long tallies, as one."""
    joined = unpack(layout, b"".join(contents))
    stack = joined.reshape(len(contents), -1, joined.shape[1])
    tally = stack.sum(axis=0, dtype=float)
    tally[:, PEAK] = stack[:, :, PEAK].max(axis=0)
    return tally


def added(layout: Layout, content: bytes, rows: np.ndarray, places: np.ndarray) -> bytes:
    """`places` says, in rising order, which row each of `rows` joins. It grows to fit."""
    before, starts = unpack(layout, content), starts_of(places)
    tally = np.zeros((max(len(before), places[-1] + 1), before.shape[1]), "<f4")
    tally[: len(before)] = before
    places = places[starts]
    peaks = np.maximum(tally[places, PEAK], np.maximum.reduceat(rows[:, PEAK], starts))
    tally[places] += np.add.reduceat(rows, starts)
    tally[places, PEAK] = peaks
    return tally.tobytes()


def added_levels(content: bytes, records: Records) -> bytes:
    bins = np.rint((records["level"] / 10 - LOWEST_DB) / BIN_DB).clip(0, BINS - 1).astype(int)
    before = np.frombuffer(content, "<u4") if content else 0
    return (np.bincount(bins, minlength=BINS) + before).astype("<u4").tobytes()
