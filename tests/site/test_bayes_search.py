from datetime import timedelta

import pytest
from django.utils import timezone

from nas.datasets.ordering import import_now
from nas.engine.architectures import compact
from nas.searches import candidates
from nas.searches.models import Trial
from nas.searches.planning import plan_next_trial
from nas.searches.schedule import Schedule
from nas.searches.starting import create_search, create_training
from nas.searches.targets import add_target
from nas.searches.trials import run_here


class KilledError(BaseException):
    pass


def test_the_default_search_needs_only_a_dataset_a_target_and_a_time(dataset, escnas):
    add_target("tiny", "esp32-s3", ram_kib=64, flash_kib=40)
    found = escnas("search", "street", "--target", "tiny", "--budget", 14)
    *tried, kept = found["trials"]
    assert compact.parse_design(tried[0]["architecture"]) in compact.KNOWN_GOOD
    assert all(trial["flash_bytes"] <= 40 * 1024 for trial in tried)
    assert kept["architecture"] in [trial["architecture"] for trial in tried]
    assert found["pareto"]
    assert found["score"] >= 5 / 6


def test_a_killed_search_resumes_and_ends_as_an_unbroken_one_does(dataset, monkeypatch):
    monkeypatch.setattr(candidates, "FIXED_CANDIDATES", 4)
    monkeypatch.setattr(candidates, "FIXED_AT_ONCE", 2)
    add_target("tiny", "esp32-s3", ram_kib=48, flash_kib=30)
    unbroken, broken = (create_search(dataset, "tiny", epochs=20, seed=3) for _ in range(2))
    run_here(unbroken)

    def kill_the_third(title, share):
        if title.startswith("Trial 3") and share:
            raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(broken, "stop", lambda state: None)  # a kill leaves no time to cancel
        with pytest.raises(KilledError):
            run_here(broken, kill_the_third)
    broken.trials.update(heartbeat_at=timezone.now() - timedelta(minutes=1))
    Trial.recover()
    run_here(broken)

    assert list(broken.trials.values_list("attempt", flat=True)) == [1, 1, 2, 1, 1]
    first, second = (
        list(search.trials.values_list("architecture_name", "state", "merit"))
        for search in (unbroken, broken)
    )
    assert first == second
    assert unbroken.model.read_tflite() == broken.model.read_tflite()


def test_a_weak_trial_is_stopped_early_and_cannot_win(dataset, monkeypatch):
    monkeypatch.setattr(candidates, "FIXED_CANDIDATES", 2)
    add_target("tiny", "esp32-s3", ram_kib=64, flash_kib=40)
    search = create_search(dataset, "tiny", epochs=100)
    search.trials.update(stop_below=1.1)
    model = run_here(search)
    stopped, finished, _ = search.trials.all()
    assert (stopped.state, finished.state) == ("stopped", "done")
    assert stopped.curve[-1]["progress"] == pytest.approx(0.4)
    assert model.architecture.name == finished.architecture_name


def test_a_search_outlives_a_failed_candidate(dataset):
    search = create_search(dataset, budget=600)
    search.trials.update(state="done", merit=0.9)
    plan_next_trial(search)
    Trial.run_if_unclaimed(search.trials.last().pk, lambda trial: trial.fail("Out of memory."))
    assert list(search.trials.values_list("state", flat=True)) == ["done", "failed", "queued"]


def test_a_slow_start_leaves_the_winner_half_the_budget(dataset):
    search = create_search(dataset, budget=30)
    search.trials.update(
        state="done", merit=0.9, validation_clips=5, started_at=timezone.now(), elapsed_seconds=20
    )
    plan_next_trial(search)
    assert search.trials.get(role="kept").training_seconds == 15


def test_each_free_worker_finds_a_trial_and_shared_time_counts_once(dataset):
    search = create_search(dataset, budget=600)
    now = timezone.now()
    for _ in range(3):
        search.trials.filter(state="queued").update(state="running", started_at=now)
        plan_next_trial(search)
        plan_next_trial(search)
    trials = list(search.trials.all())
    assert [trial.state for trial in trials] == ["running"] * 3 + ["queued"]
    assert len({trial.architecture_name for trial in trials}) == 4
    assert Schedule(search).spent == pytest.approx(trials[0].training_seconds, abs=0.01)


def test_folds_wait_for_their_pretraining(dataset, mixed_folder):
    search = create_training(dataset, folds="all", pretrain=[import_now("m", str(mixed_folder))])
    search.trials.update(state="running")
    plan_next_trial(search)
    assert list(search.trials.values_list("role", flat=True)) == ["pretraining"]
