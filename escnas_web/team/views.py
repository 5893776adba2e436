from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LogoutView
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.response import TemplateResponse
from django.urls import path
from django.views import generic
from django.views.decorators.http import require_POST

from escnas_web.models import ApiToken
from escnas_web.team import signing_in, tokens, users
from nas.support.models import AuditEntry
from nas.support.names import holding, printable
from nas.support.pages import PAGE_SIZE, ActionView, ForAdministrators, Form, showing_errors
from nas.support.roles import ROLES, role_of


def account(request: Any) -> HttpResponse:
    user, key = request.user, ""
    # Whoever has followed a link may have forgotten the old one.
    is_vouched_for = request.session.get(signing_in.BY_LINK) or not user.has_usable_password()
    form_class = SetPasswordForm if is_vouched_for else PasswordChangeForm
    form = form_class(
        user, request.POST if "new_password1" in request.POST else None, label_suffix=""
    )
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        request.session.pop(signing_in.BY_LINK, None)
        messages.success(request, "Your password is set.")
        return redirect("account")
    if "name" in request.POST:
        with showing_errors(request):
            key = tokens.new_token(user, request.POST["name"])
    return TemplateResponse(request, "team/account.html", {"form": form, "key": key})


@require_POST
def revoke_token(request: Any, pk: int) -> HttpResponse:
    allowed = ApiToken.objects if request.user.is_superuser else request.user.api_tokens
    token = get_object_or_404(allowed.all(), pk=pk)
    token.delete()
    messages.success(request, f"Revoked {token}.")
    return redirect("account" if token.user == request.user else "team")


class UserForm(Form):
    username = forms.CharField()
    role = forms.ChoiceField(choices=[(role, role.title()) for role in ROLES])


class TeamView(ForAdministrators, ActionView):
    form_class = UserForm
    template_name = "team/users.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            members=[
                (user, role_of(user) if user.is_active else users.SUSPENDED)
                for user in User.objects.order_by("username")
            ],
            roles=[*ROLES, users.SUSPENDED],
            tokens=ApiToken.objects.select_related("user"),
            **kwargs,
        )

    def act(self, **fields: Any) -> HttpResponse:
        return _link_for(self.request, users.add_user(**fields))


class MemberView(ForAdministrators):
    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        user = get_object_or_404(User, pk=pk)
        if request.POST.get("change") == "link":
            return _link_for(request, user)
        with showing_errors(request):
            users.set_role(user, role := request.POST.get("role", ""))
            messages.success(request, f"{user} is now {role}.")
        return redirect("overview" if user == request.user else "team")


def _link_for(request: HttpRequest, user: User) -> HttpResponse:
    context = {
        "member": user,
        "link": f"{signing_in.sign_in_link(user, request)}?{signing_in.SENT}",
    }
    return render(request, "team/link.html", context)


class AuditView(ForAdministrators, generic.ListView):
    template_name = "team/audit.html"
    paginate_by = PAGE_SIZE

    def get_queryset(self) -> Any:
        text = printable(self.request.GET.get("search", "").strip(), 200)
        matches = holding(text, "who", "action", "details")
        return AuditEntry.objects.filter(matches if text else Q())


urlpatterns = [
    path("sign-in/", signing_in.SignInView.as_view(), name="sign-in"),
    path("sign-in/<int:pk>/<token>/", signing_in.follow_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", account, name="account"),
    path("tokens/<int:pk>/revoke/", revoke_token, name="token-revoke"),
    path("team/", TeamView.as_view(), name="team"),
    path("team/<int:pk>/", MemberView.as_view(), name="team-member"),
    path("audit/", AuditView.as_view(), name="audit"),
]
