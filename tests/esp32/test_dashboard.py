import io
import re

import msgspec
import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.core import serializers

from devices import address, bundles, sensors
from devices.esp32 import nvs_image
from devices.models import Sensor
from devices.rollouts.fitness import Fitness
from sensors_agent.errors import InputError
from sensors_agent.esp32 import limits
from tests.site.fleet import roll_out

SERVER = "https://192.168.1.5:8000"


def test_registering_gives_an_image_with_a_working_code_and_keeps_no_password(
    database, admin_client
):
    fields = {"name": "Pond é", "device": "esp32", "latitude": 1, "longitude": 2}
    page = admin_client.post("/sensors/new/", fields, follow=True)
    assert "write-flash 0x9000 pond-e-nvs.bin" in page.text
    assert "not yet been built with ESP-IDF, or run on a board" in page.text
    fields = {"board": "esp32-s3", "ssid": "Café ", "password": ' s3cret,"x', "server": SERVER}
    image = admin_client.post(page.request["PATH_INFO"], fields).content
    assert len(image) == limits.NVS_BYTES
    for value in ("Café ", fields["password"], SERVER, address.tls_certificate()):
        assert value.encode() + b"\0" in image
    [code] = re.findall(rb"[A-Z2-7]{16}-[A-Z2-7]{24}", image)
    assert sensors.enrol(code.decode(), "t" * 40).name == "Pond é"
    rows = [row for model in apps.get_models() for row in model._default_manager.all()]
    stored = serializers.serialize("json", rows) + str(
        [s.get_decoded() for s in Session.objects.all()]
    )
    assert "s3cret" not in stored
    refused = admin_client.post(page.request["PATH_INFO"], fields | {"server": "http://localhost"})
    assert "A board cannot reach" in refused.text
    assert "s3cret" not in refused.text


def test_the_command_and_the_api_make_images_too(
    database, escnas, admin_client, monkeypatch, tmp_path, settings
):
    sensor, _ = sensors.register("Gate", 0, 0)
    monkeypatch.setattr("sys.stdin", io.StringIO("long enough\n"))
    escnas("esp32_image", "Gate", "--ssid", "w", "--server", SERVER, "--out", tmp_path / "i.bin")
    assert b"long enough\0" in (tmp_path / "i.bin").read_bytes()
    settings.PUBLIC_URL, endpoint = (
        "https://sound.example.org",
        f"/api/v1/sensors/{sensor.pk}/esp32-image/",
    )
    image = admin_client.post(endpoint, {"ssid": "open"}).content
    assert (b"sound.example.org" in image, b"CERTIFICATE" in image) == (True, False)
    assert "8 to 63" in admin_client.post(endpoint, {"ssid": "w", "password": "short"}).text


def test_what_does_not_fit_is_refused_with_the_reason_before_the_board_connects(version):
    sensor, _ = sensors.register("Gate", 0, 0)
    nvs_image(sensor, "ada", SERVER, "w")
    assert "of RAM with its front end, and it has 170.0 KiB" in Fitness(version).obstacle(
        Sensor.objects.get()
    )
    nvs_image(sensor, "ada", SERVER, "w", board="esp32-s3-psram")
    assert Fitness(version).obstacle(Sensor.objects.get()) == ""
    assert "only one model" in Fitness(version, shadow=True).obstacle(Sensor.objects.get())
    able = limits.BOARDS["esp32-s3-psram"].abilities
    for limit, cause in (
        ("workspace_bytes", "of RAM"),
        ("slot_bytes", "of flash"),
        ("classes", "3 classes"),
    ):
        room = msgspec.structs.replace(able.microcontroller, **{limit: 2})
        Sensor.objects.update(abilities_data={"microcontroller": msgspec.to_builtins(room)})
        with pytest.raises(InputError, match=cause):
            roll_out(version, [Sensor.objects.get()])


def test_a_sensor_gets_pieces_only_of_its_own_bundles(version):
    own, other = (sensors.register(name, 0, 0)[0] for name in "ab")
    delivery = roll_out(version, [own]).deliveries.get().pk
    assert bundles.model_for(own.pk, "delivery", delivery) == version
    assert bundles.model_for(other.pk, "delivery", delivery) is None
    assert bundles.model_for(own.pk, "benchmark", delivery) is None
