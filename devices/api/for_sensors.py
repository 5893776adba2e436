"""What agents and installers call. Each checks a code, a credential or a signed link itself."""

import base64

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound, PermissionDenied
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from devices import agent_archive, bundles, sensors, serializers
from nas.registry.signing import public_key
from nas.support.api import BINARY_RESPONSE, download, validated


class _ForSensors(APIView):
    authentication_classes = ()
    permission_classes = ()
    parser_classes = (JSONParser,)


class EnrolView(_ForSensors):
    @extend_schema(request=serializers.EnrolSerializer, responses=serializers.WelcomeSerializer)
    def post(self, request: Request) -> Response:
        """Spend an enrolment code. The sensor's token is its credential from then on."""
        sensor = sensors.enrol(**validated(serializers.EnrolSerializer, request))
        key = base64.b64encode(public_key()).decode()
        return Response({"sensor": sensor.name, "key": sensor.key.hex, "public_key": key})


class BundleView(_ForSensors):
    of = ""

    @extend_schema(responses=BINARY_RESPONSE)
    def get(self, request: Request, pk: int) -> HttpResponse:
        """A bundle that this sensor was told to fetch. Needs `Authorization: Sensor <token>`."""
        sensor = sensors.authenticate(request.headers.get("Authorization", ""))
        if sensor is None:
            raise PermissionDenied("This needs a sensor's credential.")
        if (model := bundles.model_for(sensor.pk, self.of, pk)) is None:
            raise NotFound("This sensor was not told to fetch that.")
        return download(model.read_bundle(), f"{model.name}.bundle")


class AgentArchiveView(_ForSensors):
    @extend_schema(responses=BINARY_RESPONSE)
    def get(self, request: Request, ticket: str) -> HttpResponse:
        """The agent with its installer. An install command holds the ticket."""
        if not agent_archive.is_valid_link(ticket):
            raise PermissionDenied("This link is wrong or has expired. Get a new install command.")
        return download(agent_archive.archive(), "escnas-agent.pyz")
