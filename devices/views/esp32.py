from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import path

from devices import esp32
from devices.address import server_address
from devices.views.sensors import SensorAction
from nas.support.api import download
from nas.support.pages import Form
from sensors_agent.esp32.limits import BOARDS


class ImageForm(Form):
    board = forms.ChoiceField(choices=[(name, kind.title) for name, kind in BOARDS.items()])
    ssid = forms.CharField(label="Wi-Fi network", strip=False, help_text="It must offer 2.4 GHz.")
    password = forms.CharField(
        label="Wi-Fi password",
        strip=False,
        required=False,
        widget=forms.PasswordInput({"autocomplete": "off"}),
        help_text="It goes into the image, and is not stored here.",
    )
    server = forms.CharField(label="This server, as the board reaches it")


class ImageView(SensorAction):
    form_class = ImageForm
    template_name = "sensors/esp32.html"

    def get_initial(self) -> dict[str, Any]:
        return {"server": server_address(self.request)}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        command = esp32.flash_command(esp32.image_name(self.sensor))
        return super().get_context_data(command=command, **kwargs)

    def act(self, **fields: Any) -> HttpResponse:
        image = esp32.nvs_image(self.sensor, str(self.request.user), **fields)
        return download(image, esp32.image_name(self.sensor))


urlpatterns = [path("sensors/<int:pk>/esp32/", ImageView.as_view(), name="sensor-esp32")]
