"""A run of whole local days, in quarters of an hour."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from devices.readings import calendar
from devices.readings.calendar import QUARTER
from sensors_agent.errors import InputError

MAX_DAYS = 400


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    def __post_init__(self) -> None:
        if not date(1971, 1, 1) <= self.first <= self.last < date(2240, 1, 1):
            raise InputError("The first day must not be after the last, or before 1971.")
        if self.days > MAX_DAYS:
            raise InputError(f"A period has at most {MAX_DAYS} days, not {self.days:,}.")

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @cached_property
    def since(self) -> int:
        return calendar.midnight_of(self.first)

    @cached_property
    def until(self) -> int:
        return calendar.midnight_of(self.last + timedelta(days=1))

    @cached_property
    def quarters(self) -> np.ndarray:
        """Their starts. A day on which the clocks change has 92 or 100."""
        return np.arange(self.since, self.until, QUARTER)

    @cached_property
    def parts(self) -> np.ndarray:
        return calendar.part_of_day(self.quarters)

    @cached_property
    def elapsed(self) -> np.ndarray:
        """The seconds of each quarter that have passed, which coverage is a share of."""
        return (calendar.now_ms() - self.quarters).clip(0, QUARTER) / 1000
