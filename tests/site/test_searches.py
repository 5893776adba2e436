import statistics
import threading
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from nas.registry.models import ModelVersion
from nas.searches.models import Search, Trial
from nas.searches.starting import create_search, create_training
from nas.searches.targets import add_target
from nas.searches.trials import run_here, run_on_worker
from nas.support.jobs import MAX_CRASHES
from sensors_agent.errors import InputError

SMALL = "compact-w4-d2"


def test_a_search_skips_what_does_not_fit_and_retrains_its_winner(dataset, escnas):
    escnas("add_target", "tiny", "--processor", "pi-3", "--ram-kib", 500, "--flash-kib", 20)
    result = escnas("search", "street", "--target", "tiny", "--strategy", "occam", "--budget", 12)
    *candidates, kept = result["trials"]
    assert [(t["architecture"], t["state"]) for t in candidates[:3]] == [
        ("compact-w16-d2", "skipped"), ("compact-w24-d2", "skipped"), ("compact-w8-d2", "done"),
    ]  # fmt: skip
    assert "of flash (the limit is 20 KiB)" in candidates[0]["error"]
    assert candidates[0]["elapsed_seconds"] == 0
    best = max(trial["score"] or 0 for trial in candidates)
    assert kept["architecture"] in [t["architecture"] for t in candidates if t["score"] == best]
    assert result["pareto"][0]["time"]["measured"] is False
    assert result["score"] == kept["score"] == result["folds"]["1"] >= 5 / 6
    assert result["flash_bytes"] == len(ModelVersion.objects.get().read_tflite()) <= 20 * 1024


def test_a_search_over_waveform_networks(dataset, escnas):
    result = escnas("search", "street", "--recipe", "paper", "--budget", 1)
    candidate, winner = result["trials"]
    assert (candidate["architecture"], winner["architecture"]) == (
        "escnas-k8-c2-p8",
        "escnas-k8-c2",
    )
    assert result["results"][0]["model"] == result["model"]
    assert candidate["arena_bytes"] == pytest.approx(2.31 * 2**20, rel=0.01)


def test_a_target_that_nothing_fits_names_the_limit_and_the_nearest_miss(dataset):
    add_target("speck", "esp32-s3", ram_kib=8, flash_kib=150)
    expected = r"nearest miss is compact-w4-d2-\S+ It needs \S+ KiB of RAM \(the limit is 8 KiB\)"
    with pytest.raises(InputError, match=expected):
        create_search(dataset, target="speck")
    assert not Search.objects.exists()


def test_compact_shrinks_to_fit_but_a_named_architecture_is_refused(dataset):
    assert create_training(dataset, target="esp32-s3").architecture_name == "compact-w24-d3-f8-t20"
    assert create_training(dataset, budget=60).architecture_name == "compact-w24-d3"
    assert create_training(dataset, budget=90).architecture_name == "compact-w28-d3-s21-t38"
    with pytest.raises(InputError, match="escnas-k16-c4 does not fit esp32-s3"):
        create_training(dataset, "escnas-k16-c4", target="esp32-s3")


def test_all_folds_are_tested_and_the_kept_model_sees_every_clip(dataset, escnas):
    result = escnas("train", "street", "--arch", SMALL, "--folds", "all", "--budget", 0.2)
    assert list(result["folds"]) == ["1", "2", "3", "4", "5"]
    assert result["score"] == pytest.approx(sum(result["folds"].values()) / 5)
    assert result["spread"] == pytest.approx(statistics.stdev(result["folds"].values()))
    assert [sum(row) for row in result["confusion"]] == [10, 10, 10]
    assert list(Trial.objects.values_list("test_fold", flat=True)) == [1, 2, 3, 4, 5, None]
    assert "every clip" in result["score_method"]


def test_chosen_folds(dataset, escnas):
    result = escnas("train", "street", "--arch", SMALL, "--folds", "4, 2", "--budget", 0.1)
    assert list(result["folds"]) == ["2", "4"]
    assert ModelVersion.objects.get().test_fold == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["typo"], "No dataset is called 'typo'. The latest are: street"),
        (["street", "--folds", "9"], "No fold is called '9'. Choose from: 1, 2, 3, 4, 5"),
        (["street", "--budget", "nan"], "budget must be above 0"),
        (["street", "--target", "pi"], "Choose from: raspberry-pi, esp32-s3"),
        (["street", "--arch", "escnas-k8-c9"], "too deep"),
        (["street", "--arch", "compact-w9999-d3"], "past the limit"),
    ],
)
def test_bad_requests_are_refused_before_anything_starts(dataset, escnas, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        escnas("train", *arguments)
    assert not Search.objects.exists()


def test_the_api_refuses_a_misspelt_field(dataset, admin_client):
    response = admin_client.post("/api/v1/searches/", {"dataset": "street", "budgt": 5})
    assert (response.status_code, response.json()["detail"][:21]) == (400, "Unknown field 'budgt'")


def test_listing_more_searches_takes_no_more_queries(dataset, admin_client):
    def queries_with_another():
        create_search(dataset)
        with CaptureQueriesContext(connection) as queries:
            listed = admin_client.get("/api/v1/searches/").json()["results"]
        assert {(row["dataset"], row["state"]) for row in listed} == {(dataset.name, "queued")}
        return len(queries)

    assert queries_with_another() == queries_with_another()


def test_cancelling_stops_the_running_trial(dataset, admin_client):
    search = create_training(dataset, SMALL, budget=3600)
    cancel = lambda title, share: admin_client.post(f"/api/v1/searches/{search.pk}/cancel/")  # noqa: E731
    with pytest.raises(InputError, match="was cancelled"):
        run_here(search, cancel)
    assert list(Trial.objects.values_list("state", flat=True)) == ["cancelled"]
    assert not ModelVersion.objects.exists()


def test_a_repeated_message_runs_nothing_twice(dataset):
    trial = create_training(dataset, SMALL, budget=0.3).trials.get()

    def deliver():
        run_on_worker(trial.pk)
        connection.close()

    workers = [threading.Thread(target=deliver) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert (Trial.objects.get().attempt, ModelVersion.objects.count()) == (1, 1)


@pytest.mark.parametrize(
    ("silent_seconds", "crashes", "state"),
    [(5, 1, "running"), (60, 1, "queued"), (60, MAX_CRASHES - 1, "failed")],
)
def test_a_trial_whose_worker_died_is_queued_again(dataset, silent_seconds, crashes, state):
    search = create_training(dataset)
    last_beat = timezone.now() - timedelta(seconds=silent_seconds)
    search.trials.update(state="running", crashes=crashes, heartbeat_at=last_beat)
    Trial.recover()
    assert search.trials.get().state == state
    assert Search.objects.get().is_active == (state != "failed")


def test_a_failing_trial_fails_its_search_with_the_reason(dataset, settings):
    next(settings.MEDIA_ROOT.glob("clips/*/*")).write_bytes(b"damaged")
    with pytest.raises(InputError, match="cannot be decoded"):
        run_here(create_training(dataset, SMALL, budget=0.1))
    assert Search.objects.get().state == "failed"
