import asyncio
import io
import itertools
import re

import pytest
from asgiref.testing import ApplicationCommunicator
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.core.management import call_command
from django.db import transaction
from django.db.models import F

from devices import sensors
from devices.benchmarks import request_benchmark
from devices.models import Destination, Rule
from devices.readings.site_plans import add_plan
from escnas_web import asgi, urls
from escnas_web.models import ApiToken
from escnas_web.team.tokens import new_token
from escnas_web.team.users import add_user
from nas.datasets.reviewing import new_review
from nas.registry.assessing import new_assessment
from nas.registry.models import CalibrationJob, StarterJob
from nas.searches.starting import create_search
from tests.site.fleet import roll_out

OPEN = {"health", "sign-in", "sign-in-link", "enrol"}
FOR_SENSORS = {"delivery-bundle", "benchmark-bundle", "agent-archive"}


@pytest.fixture
def addresses(dataset, version):
    """Every URL of the site, pointing at objects that exist."""
    sensor, _ = sensors.register("Gate", 0, 0)
    rollout = roll_out(version, [sensor])
    new_review(dataset)
    new_token(other := add_user("other", "viewer"), "theirs")
    ids = {
        "datasets": dataset.pk,
        "searches": create_search(dataset).pk,
        "models": version.name,
        "architectures": "compact",
        "sensors": sensor.pk,
        "rollouts": rollout.pk,
        "deliveries": rollout.deliveries.get().pk,
        "benchmarks": request_benchmark(sensor, version, "ada").pk,
        "visits": sensor.visits.create(action="logs").pk,
        "agent": "forged",
        "team": other.pk,
        "tokens": other.api_tokens.get().pk,
        "clips": (clip := dataset.clips.first()).pk,
        "sounds": clip.digest,
        "assessments": new_assessment(version, dataset).pk,
        "calibrations": CalibrationJob.objects.create(model=version).pk,
        "starter-models": StarterJob.objects.create(name="starter").pk,
        "rules": (rule := Rule.objects.create(name="r", seconds=0, cool_down_minutes=0)).pk,
        "alerts": rule.alerts.create(sensor=sensor).pk,
        "destinations": Destination.objects.create(name="d", url="").pk,
        "plans": add_plan("p", io.BytesIO(b"\xff\xd8\xff"), 0, 0, 10).pk,
    }

    def filled(pattern):
        address = simplify_regex(pattern)
        address = address.replace("<kind>/<form>", "levels/csv")
        address = address.replace("<digest>/<form>", "<digest>/png").replace("<form>", "card")
        change = "pin" if "sensors" in address else "pause"
        address = re.sub(r"<(slug:)?change>", change, address)
        return re.sub(r"([\w-]+)/<[^>]+>", lambda found: f"{found[1]}/{ids[found[1]]}", address)

    return {
        name: filled(pattern)
        for _, pattern, _, name in extract_views_from_urlpatterns(urls.urlpatterns)
        if name and name not in OPEN
    }


ROLES = ["stranger", "viewer", "operator", "admin"]
METHODS = ["GET", "POST", "PATCH", "PUT", "DELETE"]
# The least role that gets in, written out apart from the code that enforces it.
ADMINS_ONLY = r"ssh|visits|host-key|alerts/destin|^/storage|^/team|^/audit"
ADMINS_CHANGE = r"^/api/v1/(destinations|storage)/"
ANYONE_CHANGES = r"^/(sign-out|account|tokens)/|/classify/$"
FORMS = (
    r"^/(?!api/).*/"
    r"(new|import|add|combine|columns|train|target|score|move|calibrate|esp32|plans)/$"
)


def least_role(method, address):
    if re.search(ADMINS_ONLY, address) or (method != "GET" and re.search(ADMINS_CHANGE, address)):
        return "admin"
    if re.search(ANYONE_CHANGES, address) or (method == "GET" and not re.search(FORMS, address)):
        return "viewer"
    return "operator"


def opens_socket(path, headers):
    """Through the real ASGI application."""

    async def converse():
        scope = {
            "type": "websocket",
            "path": path,
            "headers": [(k.encode(), v.encode()) for k, v in headers.items()],
        }
        socket = ApplicationCommunicator(asgi.application, scope)
        await socket.send_input({"type": "websocket.connect"})
        assert (await socket.receive_output(10))["type"] == "websocket.accept"
        answer = await socket.receive_output(10)
        await socket.send_input({"type": "websocket.disconnect"})
        await socket.wait(10)
        return answer["type"] == "websocket.send"

    return asyncio.run(converse())


@pytest.mark.parametrize("role", ROLES)
def test_every_url_and_socket_as_each_role(client, addresses, role, settings):
    user, wrong = add_user("ada", role) if role != "stranger" else None, []
    ApiToken.objects.filter(user__username="other").update(user=user or F("user"))
    assert len(addresses) > 120
    for (name, address), method in itertools.product(addresses.items(), METHODS):
        with transaction.atomic():  # undone, so that what one request deletes is there for the next
            if user:
                client.force_login(user)
            response = client.generic(method, address)
            transaction.set_rollback(True)
        client.cookies.clear()
        status = response.status_code
        is_refused = status in (401, 403) or (
            status == 302 and response.url.startswith("/sign-in/?")
        )
        may = (
            ROLES.index(role) >= ROLES.index(least_role(method, address))
            and name not in FOR_SENSORS
        )
        if (
            status >= 500
            or (is_refused == may and status != 405)
            or (may and method == "GET" and status == 404)
        ):
            wrong.append((method, address, status))
    assert wrong == []

    if user:
        client.force_login(user)
    cookie = client.cookies.output(attrs=[], header="", sep=";")
    headers = {"cookie": cookie, "host": "localhost", "origin": "http://localhost"}
    assert opens_socket("/ws/map/", headers) == bool(user)
    token = new_token(user, "t") if user else ""
    for scheme in ("Token", "Sensor"):
        assert not opens_socket("/ws/sensor/", headers | {"authorization": f"{scheme} {token}"})


def test_every_page_opens(admin_client, addresses):
    for address in (addresses[name] for name in addresses.keys() - FOR_SENSORS):
        query = "?classes=3" * ("architectures" in address)
        query += "?since=2020-01-01T10:00Z&until=2020-01-01T11:00Z" * ("frames" in address)
        assert admin_client.get(address + query, follow=True).status_code in (200, 405), address


def test_a_sign_in_link_works_once(client, escnas):
    link = escnas("sign_in_link")["link"]
    assert client.get(link[:-2] + "x/").url == "/sign-in/"
    assert client.get(link).url == "/"
    client.post("/sign-out/")
    assert client.get(link).url == "/sign-in/"
    assert client.get("/").status_code == 302


def test_there_is_no_default_password(client, escnas):
    escnas("api_token")
    assert not any(client.login(username="admin", password=guess) for guess in ("", "admin", "!"))


def test_a_token_opens_the_api_until_it_is_replaced(client, escnas):
    headers = {"Authorization": f"Token {escnas('api_token')['token']}"}
    assert client.get("/api/v1/models/", headers=headers).status_code == 200
    escnas("api_token", "--new")
    assert client.get("/api/v1/models/", headers=headers).status_code == 401


def test_the_schema_is_valid_and_complete(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    assert "/api/v1/readings/:" in (tmp_path / "schema.yml").read_text()
