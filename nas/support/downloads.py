"""Downloads a public file once, with progress and a checksum."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from sensors_agent.errors import InputError

OnProgress = Callable[[str, float], None]


def download_file(
    base_url: str,
    name: str,
    checksum: str | None,
    directory: Path,
    on_progress: OnProgress,
    retry_count: int = 2,
    timeout_seconds: float = 60,
) -> Path:
    """Return `directory / name`, downloading it unless it exists and matches `checksum`.

    `checksum` has the form `algorithm:digest`. The mirror setting replaces `base_url`.
    """
    import pooch  # slow to load, and seldom needed

    pooch.get_logger().setLevel(logging.ERROR)
    url = (settings.DATASET_MIRROR or base_url) + name
    source = pooch.create(
        directory, "", registry={name: checksum}, urls={name: url}, retry_if_failed=retry_count
    )
    progress = _ProgressAdapter(on_progress, f"Downloading {name}")
    downloader = pooch.HTTPDownloader(progress, chunk_size=2**18, timeout=timeout_seconds)
    try:
        return Path(source.fetch(name, downloader=downloader))
    except OSError as error:
        raise InputError(f"Cannot download {url}: {error}") from error
    except ValueError as error:
        algorithm = (checksum or "checksum").partition(":")[0].upper()
        raise InputError(f"{url} is not the published file: its {algorithm} differs.") from error


@dataclass
class _ProgressAdapter:
    """The interface that pooch expects of a progress bar."""

    on_progress: OnProgress
    title: str
    total: int = 0
    received: int = 0

    def update(self, size: int) -> None:
        self.received += size
        share = min(1, self.received / self.total) if self.total else 0
        self.on_progress(f"{self.title}: {self.received / 1e6:,.0f} MB", share)

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        pass
