"""The built-in targets together with the user's own."""

import msgspec
from django.db import transaction

from nas.engine.hardware.targets import BUILT_IN, KIB, Target
from nas.engine.hardware.timing import PROCESSORS
from nas.searches.models import CustomTarget
from nas.support.names import checked_name, choose, hold_names, tidy
from sensors_agent.errors import InputError

MAX_KIB = 2**30


def all_targets() -> dict[str, Target]:
    rows = CustomTarget.objects.order_by("name").values(*Target.__struct_fields__)
    return BUILT_IN | {row["name"]: Target(**row) for row in rows}


def find_target(name: str) -> Target:
    return choose(all_targets(), tidy(name), "target")


def add_target(name: str, processor: str, ram_kib: int, flash_kib: int) -> Target:
    choose(PROCESSORS, processor, "processor")
    if not (1 <= ram_kib <= MAX_KIB and 1 <= flash_kib <= MAX_KIB):
        raise InputError(f"RAM and flash must each be from 1 to {MAX_KIB:,} KiB.")
    target = Target(checked_name(name, "target"), processor, ram_kib * KIB, flash_kib * KIB)
    with transaction.atomic():
        hold_names(CustomTarget)
        if target.name in all_targets():
            raise InputError(f"A target called {target.name!r} exists. Choose another name.")
        CustomTarget.objects.create(**msgspec.structs.asdict(target))
    return target
