from rest_framework import mixins

from devices.retiring import delete_model
from nas.registry import api as registry
from nas.registry.models import ModelVersion


# Deleting is here, because the registry knows nothing of sensors.
class ModelVersionViewSet(mixins.DestroyModelMixin, registry.ModelVersionViewSet):
    def perform_destroy(self, instance: ModelVersion) -> None:
        delete_model(instance, str(self.request.user))
