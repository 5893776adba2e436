"""A viewer reads. An operator also changes things. An administrator also runs the installation."""

from typing import Any

from rest_framework import permissions

ROLES = {
    "viewer": {"is_staff": False, "is_superuser": False},
    "operator": {"is_staff": True, "is_superuser": False},
    "admin": {"is_staff": True, "is_superuser": True},
}
ONLY_OPERATORS = "Only an operator or an administrator can do this."
ONLY_ADMINISTRATORS = "Only an administrator can do this."


def role_of(user: Any) -> str:
    return "admin" if user.is_superuser else "operator" if user.is_staff else "viewer"


def can_operate(user: Any) -> bool:
    return role_of(user) != "viewer"


class ViewersOnlyRead(permissions.BasePermission):
    message = ONLY_OPERATORS

    def has_permission(self, request: Any, view: Any) -> bool:
        user, reads = request.user, request.method in permissions.SAFE_METHODS
        return bool(user.is_authenticated and (reads or can_operate(user)))


class IsAdministrator(permissions.BasePermission):
    message = ONLY_ADMINISTRATORS

    def has_permission(self, request: Any, view: Any) -> bool:
        return bool(request.user.is_superuser)
