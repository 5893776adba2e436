from collections.abc import Iterable

from nas.datasets.models import SoundClass

# From the colour-blind-safe schemes of Okabe and Ito, and of Paul Tol, with their darkest
# replaced: each has a contrast of at least 3 on a dark card.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#ddcc77", "#785ef0",
    "#999933", "#cc3355", "#44aa99", "#ee8866",
)  # fmt: skip
NEUTRAL = "#8b93a1"


def reserve_colours(classes: Iterable[str]) -> None:
    """Handed out in turn, so that the classes of one dataset differ as far as the palette goes."""
    known = set(SoundClass.objects.values_list("name", flat=True))
    new = [SoundClass(name=name) for name in classes if name not in known]
    SoundClass.objects.bulk_create(new, ignore_conflicts=True)


def class_colours() -> dict[str, str]:
    rows = SoundClass.objects.values_list("name", "pk")
    return {name: PALETTE[(pk - 1) % len(PALETTE)] for name, pk in rows}


def with_colours(labels: Iterable[str], colours: dict[str, str]) -> list[tuple[str, str]]:
    return [(label, colours.get(label, NEUTRAL)) for label in labels]
