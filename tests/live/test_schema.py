"""Schemathesis against a real server."""

import subprocess

from tests.live.processes import BIN

# These would reach out to whatever address was made up. Their own tests use loopback.
OUTWARD = r"^POST /api/v1/(visits|destinations)/"


def test_no_request_that_the_schema_suggests_is_a_server_error(installation, sound_folder):
    installation.command("import_dataset", sound_folder, "--name", "street")
    installation.command("train", "street", "--arch", "compact-w4-d2", "--budget", 1)
    installation.command("add_sensor", "gate", "--lat", 1, "--lon", 2)
    installation.command("rollout", "street-v1", "--sensor", "gate")
    installation.serve("--no-workers")  # so no made-up import or download ever runs
    token = installation.command("api_token")["token"]
    (installation.folder / "schemathesis.toml").write_text(
        '[parameters]\n"path.name" = "street-v1"\n"path.id" = 1\n'
    )
    for which in (["--exclude-method", "DELETE"], ["--include-method", "DELETE"]):
        finished = subprocess.run(
            [
                BIN / "schemathesis", "run", f"{installation.url}/api/v1/schema/", "--seed", "1",
                "-H", f"Authorization: Token {token}", "--checks", "not_a_server_error",
                "--phases", "coverage,fuzzing", "--max-examples", "5", "--max-redirects", "0",
                "--suppress-health-check", "all", "--exclude-name-regex", OUTWARD, *which,
            ],
            cwd=installation.folder, capture_output=True, text=True,
        )  # fmt: skip
        assert finished.returncode == 0, finished.stdout[-8000:] + finished.stderr
        print(finished.stdout[-900:])
