from django.contrib.auth.models import User
from django.db import models

from nas.support.names import MAX_NAME_CHARS


class ApiToken(models.Model):
    """It can do what its user can. Only its hash is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=MAX_NAME_CHARS)
    digest = models.CharField(max_length=64, unique=True)
    seed = models.CharField(max_length=32, blank=True)  # with the site's secret, it remakes it
    created_at = models.DateTimeField(auto_now_add=True)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.name
