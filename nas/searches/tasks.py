from celery import shared_task

from nas.searches.models import Trial
from nas.searches.trials import run_on_worker


@shared_task(name=Trial.task_name)
def trial(pk: int) -> None:
    run_on_worker(pk)
