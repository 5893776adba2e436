from tests.live.processes import wait_for


def test_two_workers_share_a_run_and_a_killed_one_loses_only_its_trial(installation, sound_folder):
    installation.environment["OMP_NUM_THREADS"] = "1"
    installation.serve()
    second = installation.start("escnas", "worker", "training", log="second.log")
    dataset = installation.api("datasets/", {"name": "street", "path": str(sound_folder)})
    installation.finished(f"datasets/{dataset['id']}/")
    request = {"dataset": "street", "architecture": "compact-w4-d2", "budget": 2, "folds": "1,2,3"}
    path = f"searches/{installation.api('searches/train/', request)['id']}/"

    def states():
        return [trial["state"] for trial in installation.api(path)["trials"]]

    wait_for(lambda: states().count("running") == 2)
    second.kill()
    run = installation.finished(path)
    assert (run["model"], states()) == ("street-v1", ["done"] * 3)
    attempts = installation.query("SELECT attempt FROM searches_trial ORDER BY 1")
    assert attempts == [(1,), (1,), (2,)]
    assert list(installation.api("models/street-v1/")["folds"]) == ["1", "2", "3"]
