"""Where a model version runs, and deleting one that no sensor needs."""

from functools import partial

from django.db import transaction
from django.db.models import Q, QuerySet

from devices.models import Delivery, Event, Rollout, Sensor
from devices.rollouts import deliveries
from nas.registry.models import ModelVersion
from nas.support.jobs import ACTIVE, State
from sensors_agent.errors import InputError


def sensors_using(model: ModelVersion) -> QuerySet[Sensor]:
    """They run it, or should, or would go back to it if a rollout that is under way failed."""
    # By way of the rollouts, which are few. A fleet's past deliveries run to millions.
    live = Rollout.objects.filter(shadow=False)
    own = Delivery.objects.filter(rollout__in=model.rollouts.all())
    waiting = own.filter(state=Delivery.State.WAITING).values("sensor")
    passed = Delivery.objects.filter(
        rollout__in=live.filter(model=model), state=Delivery.State.DONE
    ).values("sensor")
    changing = Delivery.objects.filter(rollout__in=live.filter(state__in=Rollout.ACTIVE))
    return Sensor.objects.filter(
        Q(running_model=model)
        | Q(desired__in=own)
        | Q(desired_shadow__in=own)
        | Q(pk__in=waiting)
        | Q(pk__in=passed) & Q(pk__in=changing.values("sensor"))
    )


@transaction.atomic
def delete_model(model: ModelVersion, who: str) -> None:
    """Its files go. Its name, its labels and its scores stay, for the readings that it made."""
    model.lock()
    if names := list(sensors_using(model).values_list("name", flat=True)):
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        raise InputError(
            f"{model} is in use on {', '.join(names[:3])}{more}. Finish rolling out another "
            "model there first."
        )
    standing = Delivery.objects.filter(
        rollout__in=model.rollouts.all(), state__in=Delivery.STANDING
    )
    deliveries.move(standing, Delivery.State.SUPERSEDED)  # so that no rollback leads to it
    for jobs in (model.benchmarks, model.assessments, model.calibration_jobs):
        jobs.filter(state__in=ACTIVE).update(state=State.CANCELLED)
    transaction.on_commit(partial(model.bundle.storage.delete, model.bundle.name))
    ModelVersion.objects.filter(pk=model.pk).update(is_deleted=True, bundle="")
    Event.objects.create(who=who, what=f"Deleted the model {model}.")
