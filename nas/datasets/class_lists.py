"""One list of classes that several datasets' labels are mapped onto."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from nas.datasets.models import Labelled
from nas.datasets.tables import read_table
from nas.support.names import checked_name, choose, key
from sensors_agent.errors import InputError
from sensors_agent.protocol import MAX_CLASSES


class MappedClass(Struct, frozen=True):
    name: str
    labels: tuple[str, ...] = ()  # that mean this class, besides its own name
    perhaps: tuple[str, ...] = ()  # that leave it unknown
    within: str = ""  # a broader label, whose absence rules this class out
    pretraining_only: bool = False  # the local dataset has no clip of it


ClassList = list[MappedClass]

# The classes of Cassens et al. (2025), with labels of ESC-50, UrbanSound8K and SONYC-UST. The paper
# gives only clip counts for its mapping; these labels reproduce those for ESC-50 and UrbanSound8K.
URBAN: ClassList = [
    MappedClass("vehicle", ("engine", "engine_idling"), ("train", "car_horn", "siren")),
    MappedClass("honking", ("car_horn",), within="alert-signal"),
    MappedClass("aircraft", ("airplane", "helicopter")),
    MappedClass("siren", within="alert-signal"),
    MappedClass(
        "human",
        ("laughing", "children_playing", "human-voice"),
        ("crying_baby", "coughing", "sneezing", "snoring", "breathing", "clapping", "street_music"),
    ),
    MappedClass("bark", ("dog", "dog_bark")),
    MappedClass("bird song", ("chirping_birds",), ("crow", "hen", "rooster")),
    MappedClass("church bell", ("church_bells",)),
    MappedClass("music", ("street_music",)),
    MappedClass("wind", (), ("thunderstorm", "sea_waves")),
    MappedClass("rain", (), ("thunderstorm", "water_drops")),
]
BUILT_IN = {"urban": URBAN}


def own_classes(datasets: Sequence[Labelled]) -> ClassList:
    names = {key(name): name for dataset in datasets for name in dataset.classes}
    return [MappedClass(name) for name in names.values()]


def read_mapping(content: bytes, name: str) -> dict[str, list[str]]:
    """A table with a row for each class and label that means it."""
    mapping: dict[str, list[str]] = defaultdict(list)
    spelling: dict[str, str] = {}
    for line, row in read_table(content, name, ("class", "label")).rows:
        if not row["class"]:
            raise InputError(f"{name}, line {line}: the class is empty.")
        labels = (part.strip() for part in re.split("[,;|]", row["label"]))
        mapping[spelling.setdefault(key(row["class"]), row["class"])] += filter(None, labels)
    return dict(mapping)


def resolve(classes: str | Mapping[str, Sequence[str]], datasets: Sequence[Labelled]) -> ClassList:
    """A built-in list by name, or the user's own mapping from classes to labels."""
    if isinstance(classes, str):
        return choose(BUILT_IN, classes, "class list")
    mapped = [
        MappedClass(checked_name(name, "class"), tuple(found)) for name, found in classes.items()
    ]
    if not 1 <= len({key(entry.name) for entry in mapped}) == len(mapped) <= MAX_CLASSES:
        raise InputError(f"A class list needs 1 to {MAX_CLASSES} different classes.")
    known = {key(name) for dataset in datasets for name in (*dataset.classes, *dataset.fine_labels)}
    for entry in mapped:
        for label in entry.labels or [entry.name]:
            if key(label) not in known:
                raise InputError(f"None of the datasets has the label {label!r}, for {entry.name}.")
    return mapped
