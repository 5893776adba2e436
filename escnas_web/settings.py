"""Settings. docs/operations.md lists the environment variables."""

import hashlib
import logging
import re
import secrets
import warnings
import zoneinfo
from asyncio import CancelledError
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.conf import global_settings
from django.core.exceptions import ImproperlyConfigured

from nas.support.secret_files import read_or_create

env = environ.Env()

BASE_DIR = Path(__file__).resolve().parent.parent
_in_checkout = (BASE_DIR / "manage.py").exists()
_default_data = BASE_DIR / "data" if _in_checkout else "~/.local/share/escnas"
DATA_DIR = Path(env.str("ESCNAS_DATA_DIR", "") or _default_data).expanduser().resolve()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
KEYS_DIR = DATA_DIR / "keys"
MEDIA_ROOT = DATA_DIR / "files"
# Private even when the operator made the data folder themselves, with open permissions.
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
DATA_UPLOAD_MAX_NUMBER_FILES = 1000
# Uploads and long recordings pass through here. The system's own folder is often held in memory.
SCRATCH_DIR = DATA_DIR / "scratch"
SCRATCH_DIR.mkdir(mode=0o700, exist_ok=True)
# Holds the catalogue's files and the pretrained ones, under their own names.
DATASET_MIRROR = (_mirror := env.str("ESCNAS_DATASET_MIRROR", "").rstrip("/")) and f"{_mirror}/"
# Read before any download. Its files have their official names, and any checksum.
PRETRAINED_DIR = (_pretrained := env.str("ESCNAS_PRETRAINED_DIR", "")) and Path(
    _pretrained
).expanduser().resolve()

SECRET_KEY = (
    env.str("ESCNAS_SECRET_KEY", "")
    or read_or_create(KEYS_DIR / "secret", lambda: secrets.token_hex(32).encode()).decode()
)
if len(SECRET_KEY) < 50:
    raise ImproperlyConfigured("ESCNAS_SECRET_KEY needs 50 random characters: openssl rand -hex 32")
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]

# Setting this declares a proxy in front, which answers at that address and does the TLS.
PUBLIC_URL = env.str("ESCNAS_PUBLIC_URL", "").rstrip("/")
if PUBLIC_URL:
    if not re.fullmatch(r"https?://[^/\s]+", PUBLIC_URL):
        raise ImproperlyConfigured("ESCNAS_PUBLIC_URL must look like https://sound.example.org")
    ALLOWED_HOSTS.append(re.sub(r":\d+$", "", urlsplit(PUBLIC_URL).netloc))  # keeps IPv6's []
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]  # asked from behind the proxy
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS = 365 * 24 * 3600, True
    # Browsers' preload lists bind a whole domain for years, which is for its owner to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

# Browsers share cookies between ports, so two installations on one machine need their own names.
SESSION_COOKIE_NAME = f"escnas-{hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:6]}"
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "overview"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # how long a sign-in link lasts
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "escnas_web",
    "devices",
    "nas.datasets",
    "nas.registry",
    "nas.searches",
    "nas.support",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "escnas_web.team.signing_in.AccessMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "escnas_web.team.audit.middleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "escnas_web.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"] if _in_checkout else [],  # a wheel has them in this app
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["nas.support.formatting"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "escnas_web.views.banners",
            ],
        },
    }
]


def _needs(variable: str, *modules: str) -> str:
    if (value := env.str(variable, "")) and not all(map(find_spec, modules)):
        raise ImproperlyConfigured(f"{variable} needs an extra: pip install '.[cluster]'")
    return str(value)


DATABASES: dict[str, dict]
if _needs("DATABASE_URL", "psycopg"):
    DATABASES = {"default": env.db()}
    if "postgresql" not in DATABASES["default"].get("ENGINE", ""):
        raise ImproperlyConfigured("DATABASE_URL must look like postgres://user@host/name")
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
else:
    _database = DATA_DIR / "escnas.sqlite3"
    if not _database.exists():  # never opened otherwise: closing a file drops SQLite's locks on it
        _database.touch(mode=0o600)
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": _database,
            # Immediate transactions wait their turn instead of failing with "database is locked".
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            },
        }
    }
# boto3 reads its address and credentials from the usual AWS_ variables.
if _bucket := _needs("ESCNAS_S3_BUCKET", "storages", "boto3"):
    STORAGES = global_settings.STORAGES | {
        "default": {
            "BACKEND": "storages.backends.s3.S3Storage",
            "OPTIONS": {"bucket_name": _bucket, "max_memory_size": 16 * 2**20},
        }
    }

TIME_ZONE = env.str("ESCNAS_TIME_ZONE", "UTC")
if TIME_ZONE != "UTC" and TIME_ZONE not in zoneinfo.available_timezones():
    raise ImproperlyConfigured("ESCNAS_TIME_ZONE must be a zone such as Europe/Amsterdam")
USE_I18N = False
# When Lden's day, evening and night begin. Some countries shift them.
_day_hours = re.fullmatch(r"(\d\d?), ?(\d\d?), ?(\d\d?)", env.str("ESCNAS_DAY_HOURS", "7,19,23"))
DAY_HOURS = [int(hour) for hour in _day_hours.groups()] if _day_hours else []
if not (
    DAY_HOURS
    and DAY_HOURS[0] < DAY_HOURS[1] < DAY_HOURS[2] < DAY_HOURS[0] + 24
    and DAY_HOURS[2] <= 24
):
    raise ImproperlyConfigured("ESCNAS_DAY_HOURS must be three rising hours, such as 7,19,23")


def _package_folder(package: str, folder: str) -> Path:
    spec = find_spec(package)
    assert spec is not None
    return Path(spec.origin or "").parent / folder


STATIC_URL = "/static/"
STATICFILES_DIRS = [
    ("leaflet", _package_folder("leaflet", "static/leaflet")),
    ("plotly", _package_folder("plotly", "package_data")),
]
WHITENOISE_USE_FINDERS = True
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

TILE_URL = env.str("ESCNAS_TILE_URL", "https://tile.openstreetmap.org/{z}/{x}/{y}.png")
TILE_ATTRIBUTION = env.str(
    "ESCNAS_TILE_ATTRIBUTION",
    '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors',
)

if REDIS_URL := _needs("REDIS_URL", "redis"):
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {"socket_connect_timeout": 2}
    CELERY_BROKER_CONNECTION_MAX_RETRIES = None
    # A page must not hang while Redis is away. `Job.recover` sends again what was lost.
    CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1}
    CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True  # only quiets a warning
else:
    _queue_folder = DATA_DIR / "queue"
    _queue_folder.mkdir(mode=0o700, exist_ok=True)
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "escnas_web.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(_queue_folder),
        "data_folder_out": str(_queue_folder),
        "control_folder": str(_queue_folder / "control"),
        "polling_interval": 0.1,
    }
# Short jobs have their own queue, so that they never wait for training.
CELERY_TASK_DEFAULT_QUEUE = "short"
CELERY_TASK_ROUTES = {"searches.trial": {"queue": "training"}}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False
# Containers run as root. The danger that Celery means is pickle, and these tasks accept only JSON.
warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "escnas_web.team.tokens.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["nas.support.roles.ViewersOnlyRead"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["nas.support.api.StrictFilters"],
    "DEFAULT_PAGINATION_CLASS": "nas.support.api.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "nas.support.api.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "ESC-NAS",
    "VERSION": "1",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SCHEMA_PATH_PREFIX": "/api/v1",  # so that endpoints are grouped by what follows it
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "nas.support.jobs.State",
        "DeliveryState": "devices.models.Delivery.State",
        "RolloutState": "devices.models.Rollout.State",
    },
}


def _briefly(record: logging.LogRecord) -> bool:
    """A bad request, an absent broker, or a task cancelled by a stop is no fault in the code."""
    if record.exc_info and record.exc_info[0] is CancelledError:
        return False  # uvicorn has said how many it cancelled
    if record.name.startswith(("django.security", "celery.worker.consumer")):
        record.exc_info = None
    return True


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"brief": {"()": "django.utils.log.CallbackFilter", "callback": _briefly}},
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["brief"]}
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # Their failures reach the user as messages. Apprise's may also hold a secret address.
        "paramiko": {"level": "CRITICAL"},
        "apprise": {"level": "CRITICAL"},
    },
}
