import os
import re
import runpy
import subprocess
import sys
from datetime import timedelta
from importlib.util import find_spec

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from devices import sensors
from escnas_web.models import ApiToken
from nas.registry.signing import public_key
from nas.support import presence
from nas.support.models import AuditEntry, Key, Process
from sensors_agent.errors import InputError

pytestmark = pytest.mark.usefixtures("database")
PASSWORD = "a long new password"


def shown(page, element):
    return re.search(rf'id="{element}">([^<]+)', page.text)[1]


@pytest.fixture
def ada(admin_client):
    """An operator, who was invited and has chosen a password."""
    client = Client()
    link = shown(admin_client.post("/team/", {"username": "ada", "role": "operator"}), "link")
    assert "Sign in as ada" in Client().get(link).text  # as a chat's preview would
    assert client.post(link).url == "/account/"
    client.post("/account/", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    return client


def test_a_token_is_shown_once_follows_its_users_role_and_can_be_revoked(ada, admin_client):
    key = shown(ada.post("/account/", {"name": "script"}), "token")
    program, member = (
        Client(headers={"Authorization": f"Token {key}"}),
        f"/team/{User.objects.get(username='ada').pk}/",
    )
    assert key not in ada.get("/account/").text + str(list(ApiToken.objects.values()))

    def allowed():
        sensor = {"name": f"s{AuditEntry.objects.count()}", "latitude": 0, "longitude": 0}
        return program.get("/api/v1/sensors/").status_code, program.post(
            "/api/v1/sensors/", sensor
        ).status_code

    assert allowed() == (200, 201)
    admin_client.post(member, {"role": "viewer"})
    assert allowed() == (200, 403)
    admin_client.post(member, {"role": "suspended"})
    assert (allowed(), ada.get("/").status_code) == ((401, 401), 302)
    admin_client.post(member, {"role": "viewer"})
    assert ada.get("/").status_code == 302
    admin_client.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/")
    assert allowed() == (401, 401)


def test_others_tokens_and_the_last_administrator_are_safe(ada, admin_client, admin_user):
    admin_client.post("/account/", {"name": "mine"})
    assert ada.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/").status_code == 404
    answer = admin_client.post(f"/team/{admin_user.pk}/", {"role": "viewer"}, follow=True)
    assert "only administrator" in answer.text
    assert "exists" in admin_client.post("/team/", {"username": "ADA", "role": "viewer"}).text
    changed = ada.post("/account/", {"new_password1": "x" * 20, "new_password2": "x" * 20})
    assert "old_password" in changed.context["form"].errors


def test_guessing_is_throttled_by_name_and_by_address(ada, settings):
    settings.PASSWORD_HASHERS = [
        "django.contrib.auth.hashers.MD5PasswordHasher",
        *settings.PASSWORD_HASHERS,
    ]

    def attempt(name, password, address="10.0.0.1"):
        fields = {"username": name, "password": password}
        return Client().post("/sign-in/", fields, REMOTE_ADDR=address).status_code

    assert attempt("ada", PASSWORD) == 302
    assert [attempt(" ａda", "guess", f"10.1.0.{n}") for n in range(12)] == [200] * 10 + [429] * 2
    assert attempt("ada", PASSWORD) == 429
    AuditEntry.objects.update(time=timezone.now() - timedelta(minutes=16))
    assert attempt("ada", PASSWORD) == 302
    assert [attempt(f"u{n}", "guess") for n in range(51)][-2:] == [200, 429]
    assert (attempt("ada", PASSWORD), attempt("ada", PASSWORD, "10.0.0.2")) == (429, 302)


def test_the_audit_log_has_who_did_what_and_no_secret(ada, admin_client, escnas):
    ada.post(
        "/api/v1/sensors/", {"name": "<b>Gate", "latitude": 0, "longitude": 0}, "application/json"
    )
    ada.post("/sensors/new/", {"name": "<b>Gate", "latitude": 0, "longitude": 0})
    ada.post("/team/", {"username": "eve", "role": "admin"})
    escnas("change_sensor", "<b>Gate", "pin")
    assert [(e.who, e.action, e.details, e.outcome) for e in AuditEntry.objects.all()[::-1]] == [
        ("admin", "POST /team/", "username=ada, role=operator", "done"),
        ("ada", "sign in", "with a link", "done"),
        ("ada", "POST /account/", "", "done"),
        ("ada", "POST /api/v1/sensors/", "name=<b>Gate", "done"),
        ("ada", "POST /sensors/new/", "name=<b>Gate", "failed"),
        ("ada", "POST /team/", "", "refused"),
        ("the command line", "change_sensor", "", "done"),
    ]
    assert admin_client.get("/audit/?search=gate").text.count("name=&lt;b&gt;Gate") == 2


def test_pages_and_metrics_tell_of_missing_workers_and_a_full_disk(admin_client, escnas):
    sensors.register("Gate", 0, 0)
    presence.announce("training")
    Process.objects.update(
        started_at=timezone.now() - timedelta(hours=1), disk_bytes=10**11, free_bytes=10**10
    )
    page = admin_client.get("/datasets/").text
    assert ("No short worker" in page, "No training worker" in page, "nearly full" in page) == (
        True,
        False,
        False,
    )
    Process.objects.update(free_bytes=4 * 10**9)
    assert "nearly full: 4.0 GB free" in admin_client.get("/models/").text
    headers = {"Authorization": f"Token {escnas('api_token')['token']}", "Accept": "text/plain"}
    families = text_string_to_metric_families(Client().get("/metrics", headers=headers).text)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert found["escnas_troubles",] == 2
    assert found["escnas_sensors", "not enrolled"] == found["escnas_processes", "training"] == 1
    Process.objects.update(seen_at=timezone.now() - timedelta(seconds=21))
    assert "No training worker" in admin_client.get("/").text


@pytest.mark.parametrize("address", ["/status/", "/api/v1/status/", "/metrics"])
def test_a_status_reads_the_processes_once(admin_client, address):
    with CaptureQueriesContext(connection) as queries:
        text = admin_client.get(address).text
    assert "No short worker" in text or "escnas_troubles 2.0" in text
    assert sum("support_process" in query["sql"] for query in queries) == 1


def test_the_database_alone_does_not_give_the_keys(settings):
    public_key()
    assert "PRIVATE" not in Key.objects.get().sealed
    settings.SECRET_KEY = "another " * 8
    with pytest.raises(InputError, match="another secret"):
        public_key()


def test_the_deployment_checks_are_clean(tmp_path):
    environment = {
        "ESCNAS_PUBLIC_URL": "https://sound.example.org",
        "ESCNAS_DATA_DIR": str(tmp_path),
        "DATABASE_URL": "",
    }
    command = [sys.executable, "-m", "escnas_web", "check", "--deploy", "--fail-level", "WARNING"]
    assert "no issues" in subprocess.check_output(command, env=os.environ | environment, text=True)


@pytest.mark.parametrize("host", ["sound.example.org", "sound.example.org:8443", "[fd00::7]:8443"])
def test_the_public_address_is_an_allowed_host(monkeypatch, tmp_path, settings, client, host):
    monkeypatch.setenv("ESCNAS_PUBLIC_URL", f"https://{host}")
    monkeypatch.setenv("ESCNAS_DATA_DIR", str(tmp_path))
    settings.ALLOWED_HOSTS = runpy.run_path(find_spec("escnas_web.settings").origin)[
        "ALLOWED_HOSTS"
    ]
    assert client.get("/healthz", headers={"Host": host}).status_code == 200


def test_a_request_past_a_limit_is_told_which(admin_client):
    files = {"upload": [SimpleUploadedFile(f"{number}.wav", b"x") for number in range(1001)]}
    for path in ("/api/v1/datasets/", "/datasets/import/"):
        refused = admin_client.post(path, files)
        assert (refused.status_code, "at most 1,000 files" in refused.text) == (400, True)
    refused = admin_client.post("/api/v1/sensors/", {"name": "a" * 3_000_000}, "application/json")
    assert refused.json() == {"detail": "Apart from its files, a request holds at most 2.5 MiB."}
