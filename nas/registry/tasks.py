from celery import shared_task

from nas.registry.assessing import run_assessment
from nas.registry.calibration import run_calibration_job
from nas.registry.models import Assessment, CalibrationJob, StarterJob
from nas.registry.starter import run_starter_job


@shared_task(name=Assessment.task_name)
def assess(pk: int) -> None:
    run_assessment(pk)


@shared_task(name=CalibrationJob.task_name)
def calibrate_model(pk: int) -> None:
    run_calibration_job(pk)


@shared_task(name=StarterJob.task_name)
def create_starter_model(pk: int) -> None:
    run_starter_job(pk)
