from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views import generic
from django.views.decorators.http import require_POST

from devices.alerts import notices, rules
from devices.models import Alert, Destination, Group, Rule
from nas.datasets.colours import class_colours
from nas.support.pages import PAGE_SIZE, ActionView, ForAdministrators, Form, showing_errors
from sensors_agent.manifest import QUIET, UNKNOWN


def _classes() -> list[tuple[str, str]]:
    names = [*sorted(class_colours()), QUIET, UNKNOWN]
    return [("", "Choose one"), *zip(names, names, strict=True)]


class RuleForm(Form):
    name = forms.CharField()
    kind = forms.ChoiceField(choices=Rule.Kind.choices, label="Alert when")
    label = forms.ChoiceField(choices=_classes, label="Class", required=False)
    level_db = forms.FloatField(
        label="Limit in dB(A)", required=False, help_text="For calibrated sensors."
    )
    seconds = forms.IntegerField(label="For this many seconds", initial=10)
    hours = forms.ChoiceField(choices=Rule.Hours.choices, label="Time of day")
    group = forms.ModelChoiceField(Group.objects.all(), required=False, empty_label="All sensors")
    cool_down_minutes = forms.IntegerField(
        label="Cool-down in minutes",
        initial=rules.COOL_DOWN_MINUTES,
        help_text="The least time between two alerts from one sensor.",
    )
    destinations = forms.ModelMultipleChoiceField(
        Destination.objects.all(),
        label="Send to",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )


class DestinationForm(Form):
    name = forms.CharField()
    url = forms.CharField(
        label="Apprise address",
        max_length=4000,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="Such as ntfy://topic, mailtos://user:password@example.org or json://host/path. "
        "It is not shown again.",
    )


class AlertsView(generic.ListView):
    queryset = Alert.objects.select_related("sensor").prefetch_related("notices__destination")
    template_name = "alerts/list.html"
    paginate_by = PAGE_SIZE

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            rules=Rule.objects.select_related("group").prefetch_related("destinations"),
            destinations=Destination.objects.all(),
            open_count=Alert.objects.filter(acknowledged_at=None).count(),
            newest=Alert.objects.values_list("pk", flat=True).first(),
        )


class NewRuleView(ActionView):
    form_class = RuleForm
    template_name = "alerts/form.html"
    extra_context = {"title": "Add a rule"}

    def act(self, **fields: Any) -> str:
        rules.add_rule(str(self.request.user), **fields)
        return "alerts"


class NewDestinationView(ForAdministrators, ActionView):
    form_class = DestinationForm
    template_name = "alerts/form.html"
    extra_context = {"title": "Add a destination"}

    def act(self, **fields: Any) -> str:
        notices.add_destination(**fields, who=str(self.request.user))
        return "alerts"


class DeleteDestinationView(ForAdministrators):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        rules.remove(get_object_or_404(Destination, pk=pk), str(request.user))
        return redirect("alerts")


class TestDestinationView(ForAdministrators):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        with showing_errors(request):
            notices.send_test(destination := get_object_or_404(Destination, pk=pk))
            messages.success(request, f"{destination} took the test message.")
        return redirect("alerts")


@require_POST
def delete_rule(request: HttpRequest, pk: int) -> HttpResponse:
    rules.remove(get_object_or_404(Rule, pk=pk), str(request.user))
    return redirect("alerts")


@require_POST
def acknowledge(request: HttpRequest, pk: int, lookup: str = "pk") -> HttpResponse:
    rules.acknowledge(Alert.objects.filter(**{lookup: pk}), str(request.user))
    return redirect("alerts")


urlpatterns = [
    path("alerts/", AlertsView.as_view(), name="alerts"),
    path("alerts/<int:pk>/acknowledge/", acknowledge, name="alert-acknowledge"),
    # Up to the newest on the page, so that none is acknowledged unseen.
    path("alerts/<int:pk>/and-earlier/", acknowledge, {"lookup": "pk__lte"}, "alerts-acknowledge"),
    path("alerts/rules/new/", NewRuleView.as_view(), name="rule-new"),
    path("alerts/rules/<int:pk>/delete/", delete_rule, name="rule-delete"),
    path("alerts/destinations/new/", NewDestinationView.as_view(), name="destination-new"),
    path(
        "alerts/destinations/<int:pk>/test/", TestDestinationView.as_view(), name="destination-test"
    ),
    path(
        "alerts/destinations/<int:pk>/delete/",
        DeleteDestinationView.as_view(),
        name="destination-delete",
    ),
]
