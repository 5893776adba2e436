"""Numbers with their units, for pages and commands."""

import re
from collections.abc import Sequence
from datetime import datetime

from django import template

register = template.Library()

NOTHING = "–"


@register.filter
def percent(share: float | None) -> str:
    return f"{share:.1%}" if isinstance(share, int | float) else NOTHING


@register.filter
def format_percent_interval(interval: Sequence[float] | None) -> str:
    return f"95% interval {interval[0]:.1%} to {interval[1]:.1%}" if interval else ""


@register.filter
def kib(size: int | None) -> str:
    return f"{size / 1024:,.1f} KiB" if size else NOTHING


@register.filter
def megabytes(size: float | None) -> str:
    if not isinstance(size, int | float):
        return NOTHING
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def level_unit(is_calibrated: bool) -> str:
    return "dB(A)" if is_calibrated else "dBFS"


@register.filter
def decibels(level: float | None, is_calibrated: bool) -> str:
    return f"{level:.1f} {level_unit(is_calibrated)}" if isinstance(level, float) else NOTHING


@register.filter
def millions(count: int | None) -> str:
    return f"{count / 1e6:,.1f} M" if count else NOTHING


@register.filter
def ms(milliseconds: float | None) -> str:
    if not milliseconds:
        return NOTHING
    return f"{milliseconds:,.0f} ms" if milliseconds >= 10 else f"{milliseconds:.2f} ms"


@register.filter(expects_localtime=True)
def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}" if moment else "never"


@register.filter
def markdown_text(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#!])", r"\\\1", str(text))


@register.filter
def metric_name(metric: str) -> str:
    return metric.replace("macro_f1", "macro F1")
