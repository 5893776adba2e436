from celery import shared_task

from nas.datasets.importing import run_import
from nas.datasets.models import Dataset, Review
from nas.datasets.reviewing import run_review


@shared_task(name=Dataset.task_name)
def import_dataset(pk: int) -> None:
    run_import(pk)


@shared_task(name=Review.task_name)
def review(pk: int) -> None:
    run_review(pk)
