"""What sensors say of their deliveries. The caller holds a transaction."""

from django.utils import timezone

from devices.models import Delivery, Event, Sensor
from devices.rollouts import deliveries
from nas.registry.device_times import record_measurement
from sensors_agent.errors import InputError
from sensors_agent.protocol import Report

State = Delivery.State


def own_delivery(sensor_id: int, pk: int) -> Delivery:
    found = Delivery.objects.filter(pk=pk, sensor=sensor_id).select_related("rollout", "sensor")
    if (delivery := found.first()) is None:
        raise InputError(f"Delivery {pk} is not one of this sensor's.")
    return delivery


def record_report(sensor_id: int, report: Report) -> None:
    """A late report never revives a delivery that was withdrawn meanwhile."""
    delivery, now = own_delivery(sensor_id, report.delivery), timezone.now()
    rollout, sensor = delivery.rollout, delivery.sensor
    row = Delivery.objects.filter(pk=delivery.pk)
    if report.state == "started":
        row.filter(state=State.PENDING).update(state=State.INSTALLING, changed_at=now)
    elif report.state == "failed":
        standing = row.filter(state__in=Delivery.STANDING)
        if deliveries.move(standing, State.FAILED, reason=report.reason, reported_at=now):
            what = f"Refused {rollout.model}. {report.reason}"
            Event.objects.create(who=sensor.name, what=what, rollout=rollout, sensor=sensor)
    else:
        row.filter(state__in=Delivery.UNREPORTED).update(
            state=State.WATCHED if rollout.is_staged else State.DONE,
            changed_at=now,
            reported_at=now,
            latency_ms=report.latency_ms,
        )
        if not rollout.shadow:
            Sensor.objects.filter(pk=sensor_id).update(
                running_model=rollout.model_id, active_since=now
            )
        if report.latency_ms:
            record_measurement(rollout.model, sensor.key, sensor.hardware, report.latency_ms)
