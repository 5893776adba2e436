import pytest

from benchmarks._services import program


@pytest.fixture(scope="session", autouse=True)
def _servers():
    if missing := [name for name in ("postgres", "redis-server", "minio") if not program(name)]:
        pytest.skip(f"it needs {', '.join(missing)} on the PATH")
