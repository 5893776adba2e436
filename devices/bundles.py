"""The bundles that a sensor has been told to fetch."""

import asyncio
from contextlib import suppress

from devices.database import in_database
from nas.registry.models import ModelVersion
from sensors_agent.errors import InputError

# From a model version to the row that entitles a sensor to it.
_THROUGH = {"delivery": "rollouts__deliveries", "benchmark": "benchmarks"}


def model_for(sensor_id: int, of: str, pk: int) -> ModelVersion | None:
    entitled = {_THROUGH[of]: pk, f"{_THROUGH[of]}__sensor": sensor_id}
    return ModelVersion.objects.only("name", "bundle", "is_deleted").filter(**entitled).first()


async def content_for(sensor_id: int, of: str, pk: int) -> bytes:
    """Empty if there is none for it. A slow storage must not hold up the database's thread."""
    with suppress(InputError):
        if model := await in_database(model_for, sensor_id, of, pk):
            return await asyncio.to_thread(model.read_bundle)
    return b""
