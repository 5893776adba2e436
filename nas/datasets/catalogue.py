"""Public datasets: where they are, on what terms, and whom to cite."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nas.support.downloads import download_file


@dataclass(frozen=True)
class Offer:
    title: str
    about: str
    licence: str
    citation: str
    home: str
    size: str = ""
    address: str = ""  # of its files' folder. Empty when they need an account
    files: Mapping[str, str | None] = field(default_factory=dict)  # with each one's MD5
    subset: str = ""


_ESC = {
    "citation": "K. J. Piczak. ESC: Dataset for Environmental Sound Classification. "
    "ACM Multimedia, 2015.",
    "home": "https://github.com/karolpiczak/ESC-50",
    "size": "0.6 GB",
    "address": "https://github.com/karolpiczak/ESC-50/archive/",
}
_ESC_FILES: dict[str, str | None] = {"master.zip": None}  # made on request, so it has no fixed sum
_SONYC_SUMS = """
    bbb4dbae7d2e58e18d24878b9ee1eb51 7c369ff37ac6a1fdd8493fdffe62e0a1
    412241c063d7f196953d3dd1c44aeb5e d2a872392d95993a2c238d305b940812
    b15b0e0cb3f8584259ef0d24293a9be3 de745f887067433757a2f2c8f99f99bb
    b0286c67468369d66336f6f5ddede31f ff300183ab7a9d3f2f74c3b730ffeb52
    7be76b821fa6dbe20f6b50ca440e1024 959f7edfbb26eadad9865069f38aa9dd
    84e94de273666c537a3e6b709ee88d9b 44fe1f43121a7d1178aa0cdf7477793b
    a7eb21011f460b5ac289f8e285e875ab 27945a8b1008eec787f97213164951e6
    fb8c7d81c3bde3a0c86c1e55e6a85a24 f6af9b65d876ef96d199b9e5f0473cb9
    e8337c61a90c30989d500f950fbe443a 3e47e85eb4564a30fe7f442ee97ec7b9
    c6b2ef4d0d5b7269d465c469cdbbdc4b
"""
CATALOGUE = {
    "esc10": Offer(
        "ESC-10",
        "400 clips of 5 s in 10 classes. It is taken from the download of ESC-50.",
        "CC BY 3.0",
        files=_ESC_FILES,
        subset="esc10",
        **_ESC,
    ),
    "esc50": Offer(
        "ESC-50",
        "2,000 clips of 5 s in 50 classes: animals, nature, people, homes and streets.",
        "CC BY-NC 3.0: not for commercial use",
        files=_ESC_FILES,
        **_ESC,
    ),
    "urbansound8k": Offer(
        "UrbanSound8K",
        "8,732 clips of up to 4 s in 10 classes of street sound.",
        "CC BY-NC: not for commercial use",
        "J. Salamon, C. Jacoby and J. P. Bello. A Dataset and Taxonomy for Urban Sound Research. "
        "ACM Multimedia, 2014.",
        "https://zenodo.org/records/1203745",
        "6 GB",
        "https://zenodo.org/record/1203745/files/",
        {"UrbanSound8K.tar.gz": "9aa69802bbf37fb986f71ec1483a196e"},
    ),
    "sonyc-ust": Offer(
        "SONYC-UST",
        "18,510 recordings of 10 s from sensors in New York, with several labels each.",
        "CC BY 4.0",
        "M. Cartwright et al. SONYC-UST-V2: An Urban Sound Tagging Dataset with Spatiotemporal "
        "Context. DCASE Workshop, 2020.",
        "https://zenodo.org/records/3966543",
        "about 13 GB",
        "https://zenodo.org/record/3966543/files/",
        {
            "annotations.csv": "70b507b15bb4cfcce4870925302f276b",
            **{f"audio-{number}.tar.gz": md5 for number, md5 in enumerate(_SONYC_SUMS.split())},
        },
    ),
    "fsc22": Offer(
        "FSC22",
        "2,025 clips of 5 s in 27 classes of forest sound.",
        "see its download page",
        "M. Bandara et al. Forest Sound Classification Dataset: FSC22. Sensors 23(4), 2023.",
        "https://doi.org/10.3390/s23042032",
    ),
}


def credits_for(layouts: Iterable[str]) -> list[Offer]:
    return [offer for offer in CATALOGUE.values() if offer.title in layouts]


def download(offer: Offer, folder: Path, on_progress: Callable[[str, float], None]) -> None:
    """Files that are whole already are not fetched again."""
    for number, (name, md5) in enumerate(offer.files.items()):

        def report_progress(title: str, share: float, files_done: int = number) -> None:
            on_progress(title, (files_done + share) / len(offer.files))

        download_file(offer.address, name, md5 and f"md5:{md5}", folder, report_progress)
