from typing import Any

from nas.engine.architectures import spaces
from nas.engine.hardware import costs
from nas.registry.serializers import Description, DescriptionSerializer
from sensors_agent.errors import InputError
from sensors_agent.protocol import MAX_CLASSES


def describe(name: str, classes: int) -> dict[str, Any]:
    """An architecture's estimated costs, with nothing trained or converted."""
    if not 2 <= classes <= MAX_CLASSES:
        raise InputError(f"A model has 2 to {MAX_CLASSES} classes, not {classes}.")
    architecture = spaces.build_by_name(name, classes)
    if not architecture.name.startswith(("escnas-", "urban-")):  # those have the papers' counts
        architecture = spaces.build_by_name(name, classes, has_negatives=True)
    return DescriptionSerializer(Description(architecture, costs.estimate_costs(architecture))).data
