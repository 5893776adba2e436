"""Work over SSH, in two steps: the password is asked for only once the host key is known."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils.functional import cached_property

from devices import ssh, visits
from devices.address import server_address
from devices.models import Login, Sensor, Visit
from devices.views.sensors import SensorAction
from nas.support.pages import ForAdministrators, Form, ProgressView


class HostForm(Form):
    host = forms.CharField(help_text="A name or an address, such as raspberrypi.local.")
    user = forms.CharField(help_text="It must be root, or be allowed to use sudo.")
    port = forms.IntegerField(initial=visits.DEFAULT_PORT)


class VisitForm(HostForm):
    further = ("host", "port", "key_file", "passphrase", "microphone")
    further_title = "Further settings: address, private key, microphone"
    field_order = ["action"]

    action = forms.ChoiceField(choices=Visit.Action.choices, label="What to do")
    fingerprint = forms.CharField(widget=forms.HiddenInput, required=False)
    password = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "off"}),
        required=False,
        strip=False,
        help_text="Used once, and never stored. Leave it empty to use a key.",
    )
    key_file = forms.FileField(label="Private key", required=False, help_text="Not stored either.")
    passphrase = forms.CharField(widget=forms.PasswordInput, required=False, strip=False)
    microphone = forms.CharField(
        required=False, help_text="Its name, or a folder to replay. Usually not needed."
    )

    def shows_further(self) -> bool:
        return any(name in self.errors for name in self.further)

    def arguments(self) -> dict[str, Any]:
        file = self.cleaned_data.pop("key_file")
        return self.cleaned_data | {"key": file.read(2**16).decode("latin-1") if file else ""}


class NewVisitView(ForAdministrators, SensorAction):
    """Not for operators: SSH makes the server connect to any address that it is given."""

    template_name = "sensors/visit_form.html"

    @cached_property
    def known(self) -> Login | None:
        return Login.objects.filter(sensor=self.sensor).first()

    def get_form_class(self) -> type[Form]:
        return VisitForm if self.known or "fingerprint" in self.request.POST else HostForm

    def get_initial(self) -> dict[str, Any]:
        if not (known := self.known):
            return {}
        action = Visit.Action.UPGRADE if self.sensor.credential_hash else Visit.Action.INSTALL
        return {"host": known.host, "user": known.user, "port": known.port, "action": action}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(known=self.known, public_key=ssh.own_public_key(), **kwargs)

    def act(self, **fields: Any) -> Visit | HttpResponse:
        if "action" in fields:
            plan = visits.Plan(server=server_address(self.request), **fields)
            return visits.start_visit(self.sensor, plan, str(self.request.user))
        login = visits.login_for(self.sensor, **fields)
        found = {"host": login.host, "fingerprint": ssh.fingerprint_of(login.host, login.port)}
        context = self.get_context_data(form=VisitForm(initial=fields | found))
        return render(self.request, self.template_name, context)


class ForgetView(ForAdministrators):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        visits.forget_login(get_object_or_404(Sensor, pk=pk), str(request.user))
        return redirect("sensor-ssh", pk)


class VisitView(ForAdministrators, ProgressView):
    model = Visit
    template_name = "sensors/visit.html"


urlpatterns = [
    path("sensors/<int:pk>/ssh/", NewVisitView.as_view(), name="sensor-ssh"),
    path("sensors/<int:pk>/ssh/forget/", ForgetView.as_view(), name="sensor-ssh-forget"),
    path("visits/<int:pk>/", VisitView.as_view(), name="visit"),
]
