"""Images to lay under the map's markers, for places where tiles are no use."""

from typing import IO

from devices.models import SitePlan
from devices.sensors import check_position
from nas.support.names import checked_name
from sensors_agent.errors import InputError

MAX_BYTES, MAX_METRES = 20 * 2**20, 1_000_000
# Not SVG, which can carry scripts.
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def add_plan(
    name: str, image: IO[bytes], latitude: float, longitude: float, width_metres: float
) -> SitePlan:
    check_position(latitude, longitude)
    if not 1 <= width_metres <= MAX_METRES:
        raise InputError(f"A plan is 1 to {MAX_METRES:,} metres wide.")
    if len(content := image.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"The image is larger than {MAX_BYTES // 2**20} MiB.")
    kinds = [kind for signature, kind in _SIGNATURES.items() if content.startswith(signature)]
    if not kinds:
        raise InputError("The plan must be a PNG or JPEG image.")
    return SitePlan.objects.create(
        name=checked_name(name, "plan"),
        latitude=latitude,
        longitude=longitude,
        width_metres=width_metres,
        content_type=kinds[0],
        image=content,
    )
