"""Building blocks of the pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.mixins import UserPassesTestMixin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views import generic
from django_htmx.http import HttpResponseClientRefresh

from nas.support.roles import ONLY_ADMINISTRATORS
from sensors_agent.errors import InputError

PAGE_SIZE = 50


@contextmanager
def showing_errors(request: HttpRequest) -> Iterator[None]:
    """For a button with no form of its own: the next page shows what was wrong."""
    try:
        yield
    except InputError as error:
        messages.error(request, str(error))


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def arguments(self) -> dict[str, Any]:
        """For the function behind the form."""
        return self.cleaned_data


class ForAdministrators(UserPassesTestMixin, generic.View):
    permission_denied_message = ONLY_ADMINISTRATORS

    def test_func(self) -> bool:
        return bool(self.request.user.is_superuser)


class ActionView(generic.FormView):
    """A form in front of a function that the API and the commands call too."""

    def act(self, **fields: Any) -> Any:
        """Returns a page, or where to go next: a model or an address."""
        raise NotImplementedError

    def get_initial(self) -> dict[str, Any]:
        typed = self.request.GET.lists()
        return {name: values if len(values) > 1 else values[0] for name, values in typed}

    def form_valid(self, form: Form) -> HttpResponse:
        try:
            result = self.act(**form.arguments())
            return result if isinstance(result, HttpResponse) else redirect(result)
        except InputError as error:
            form.add_error(None, str(error))
            return self.form_invalid(form)


class ProgressView(generic.DetailView):
    """A page that polls itself while its object is active, and reloads once when that ends."""

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        if getattr(self.request, "htmx", False) and not self.object.is_active:
            return HttpResponseClientRefresh()
        return super().render_to_response(context, **kwargs)
