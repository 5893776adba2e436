from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from devices.api import alerts, for_sensors, models, readings, rollouts, sensors
from escnas_web import monitoring, views
from nas.datasets import api as datasets
from nas.registry import api as registry
from nas.searches import api as searches

router = SimpleRouter()
router.register("datasets", datasets.DatasetViewSet, "api-dataset")
router.register("clips", datasets.ClipViewSet, "api-clip")
router.register("catalogue", datasets.CatalogueViewSet, "api-catalogue")
router.register("targets", searches.TargetViewSet, "api-target")
router.register("architectures", registry.ArchitectureViewSet, "api-architecture")
router.register("searches", searches.SearchViewSet, "api-search")
router.register("models", models.ModelVersionViewSet, "api-model")
router.register("assessments", registry.AssessmentViewSet, "api-assessment")
router.register("starter-models", registry.StarterJobViewSet, "api-starter-job")
router.register("calibrations", registry.CalibrationJobViewSet, "api-calibration-job")
router.register("sensors", sensors.SensorViewSet, "api-sensor")
router.register("groups", sensors.GroupViewSet, "api-group")
router.register("benchmarks", sensors.BenchmarkViewSet, "api-benchmark")
router.register("visits", sensors.VisitViewSet, "api-visit")
router.register("rollouts", rollouts.RolloutViewSet, "api-rollout")
router.register("history", rollouts.EventViewSet, "api-event")
router.register("rules", alerts.RuleViewSet, "api-rule")
router.register("destinations", alerts.DestinationViewSet, "api-destination")
router.register("alerts", alerts.AlertViewSet, "api-alert")

api = [
    *router.urls,
    path("readings/", readings.ReadingsView.as_view(), name="api-readings"),
    path("sound/", readings.SoundView.as_view(), name="api-sound"),
    path("frames/", readings.FrameView.as_view(), name="api-frames"),
    path("storage/", readings.StorageView.as_view(), name="api-storage"),
    re_path(
        r"^exports/(?P<kind>readings|events|levels)/(?P<form>csv|geojson)/$",
        readings.ExportView.as_view(),
        name="api-export",
    ),
    path("enrol/", for_sensors.EnrolView.as_view(), name="enrol"),
    path(
        "deliveries/<int:pk>/bundle/",
        for_sensors.BundleView.as_view(of="delivery"),
        name="delivery-bundle",
    ),
    path(
        "benchmarks/<int:pk>/bundle/",
        for_sensors.BundleView.as_view(of="benchmark"),
        name="benchmark-bundle",
    ),
    path("agent/<str:ticket>/", for_sensors.AgentArchiveView.as_view(), name="agent-archive"),
    path("status/", monitoring.StatusView.as_view(), name="api-status"),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerView.as_view(template_name="api.html"), name="api-docs"),
    re_path("", views.NoSuchEndpoint.as_view()),
]

handler400 = views.bad_request
urlpatterns = [
    path("", views.overview, name="overview"),
    path("healthz", monitoring.health, name="health"),
    path("metrics", monitoring.MetricsView.as_view(), name="metrics"),
    path("status/", monitoring.status_page, name="status"),
    path("", include("escnas_web.team.views")),
    path("demo/remove/", views.remove_demo, name="demo-remove"),
    path("", include("nas.datasets.views.imports")),
    path("", include("nas.datasets.views.contents")),
    path("", include("nas.searches.views")),
    path("", include("nas.registry.job_views")),
    path("", include("nas.registry.views")),
    path("", include("devices.views.sensors")),
    path("", include("devices.views.esp32")),
    path("", include("devices.views.rollouts")),
    path("", include("devices.views.visits")),
    path("", include("devices.views.sound")),
    path("", include("devices.views.alerts")),
    path("api/v1/", include(api)),
]
