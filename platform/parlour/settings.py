"""Django settings. Installation-specific values come from environment variables: see docs/deployment.md."""

import json
import os
import secrets
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.conf import global_settings
from django.utils.csp import CSP
from filelock import FileLock

from parlour_games.atomic_write import write_atomically
from parlour_games.plugins import list_template_directories

env = os.environ.get
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # The hub's client otherwise makes requests of its own.

HOME = Path(env("PARLOUR_HOME") or "~/.parlour").expanduser().resolve()
# A wheel has templates/ and static/ inside the package; a checkout has them at its root.
PACKAGE_DIRECTORY = Path(__file__).parent
ASSETS = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "templates").is_dir() else PACKAGE_DIRECTORY.parent.parent


def load_secret_key() -> str:
    """Return the key in HOME. A missing or empty one is generated, and written atomically."""
    path = HOME / "secret-key"
    if path.exists() and (key := path.read_text()):
        return key
    with FileLock(HOME / "secret-key.lock"):
        if not path.exists() or not path.read_text():
            with write_atomically(path) as temporary_path:
                temporary_path.touch(mode=0o600)
                temporary_path.write_text(secrets.token_urlsafe(50))
        return path.read_text()


try:
    HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = env("PARLOUR_SECRET_KEY") or load_secret_key()
except OSError as error:  # No command is loaded yet, so `ParlourCommand` cannot report this.
    message = f"Cannot write to PARLOUR_HOME ({HOME}): {error.strerror}."
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(message)
DEBUG = False

# The site's external URL. It is empty for a loopback-only installation.
PUBLIC_URL = env("PARLOUR_URL", "").rstrip("/")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [urlsplit(PUBLIC_URL).hostname])]
if PUBLIC_URL.startswith("https://"):
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.humanize",
    "django.forms",
    "rest_framework",
    "rest_framework.authtoken",
    "drf_spectacular",
    "parlour.accounts",
    "parlour.agents",
    "parlour.matches",
    "parlour.live",
    "parlour.work",
    "parlour.operations",
    "parlour.site",
    "parlour_evaluation.reports",
    "parlour_evaluation.experiments",
    "parlour_evaluation.interventions",
    "parlour_evaluation.studies",
    "parlour_training.jobs",
]

MIDDLEWARE = [
    "parlour.http.middleware.async_streaming_middleware",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "parlour.http.middleware.IntegrityConflictMiddleware",
    "parlour.http.middleware.PluginErrorMiddleware",
]
# Content Security Policy: no inline or third-party content, so injected markup cannot execute (XSS).
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "object-src": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

ROOT_URLCONF = "parlour.urls"
FORM_RENDERER = "parlour.site.forms.SiteFormRenderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates", *list_template_directories()],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["django.templatetags.static", "parlour.site.templatetags.parlour"],
        },
    }
]
STATIC_URL = "/static/"
# The default storage holds checkpoints. It is never served directly.
MEDIA_ROOT = Path(env("PARLOUR_STORAGE") or HOME / "storage")
if env("PARLOUR_S3_BUCKET"):
    STORAGES = global_settings.STORAGES | {"default": {"BACKEND": "storages.backends.s3.S3Storage"}}
    AWS_STORAGE_BUCKET_NAME = env("PARLOUR_S3_BUCKET")

DATABASES: dict[str, Any]
if env("DATABASE_URL"):
    DATABASES = {"default": dj_database_url.config(conn_health_checks=True)}
    DATABASES["default"].setdefault("OPTIONS", {})["pool"] = {"min_size": 1, "max_size": 12, "timeout": 30}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME / "parlour.sqlite3",
            "OPTIONS": {
                # A deferred transaction fails without waiting if it upgrades to a write while another writer is active.
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA mmap_size=1073741824",
            },
        }
    }

REDIS_URL = env("REDIS_URL", "")
# The caches store rate limit counters. A full cache evicts entries, and the default capacity is only 300.
LOCAL_MEMORY_CACHE = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 100_000}}
CACHES: dict[str, Any] = {"default": LOCAL_MEMORY_CACHE, "local": LOCAL_MEMORY_CACHE}
if REDIS_URL:
    CACHES["default"] = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_CONNECTION_MAX_RETRIES = None
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "parlour.work.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(HOME / "broker"), "polling_interval": 0.05}
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "home"
CSRF_FAILURE_VIEW = "parlour.site.views.show_csrf_failure"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "rest_framework.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["parlour.accounts.access.IsResearcher"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["parlour.http.api.BoundedJSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "parlour.http.api.DefaultPagination",
    "DEFAULT_THROTTLE_CLASSES": ["parlour.http.api.ApiRateThrottle", "parlour.http.api.UnknownKeyCheck"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "parlour.http.api.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Parlour API",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],  # Keep enums inline: several models have a `state` field with different choices.
}

TIME_ZONE = "UTC"
# Only a study's pages are translated, in the study's language. A catalogue in HOME adds a language or overrides one.
LANGUAGE_CODE = "en"
LOCALE_PATHS = [HOME / "locale"]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "pythonjsonlogger.json.JsonFormatter", "fmt": "%(asctime)s %(levelname)s %(name)s %(message)s"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json" if PUBLIC_URL else "plain"}},
    "root": {"handlers": ["stderr"], "level": env("PARLOUR_LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django.request": {"level": "ERROR"}},
}

# Live tables. PACE scales the reading delay between steps.
PACE = float(env("PARLOUR_PACE", "1"))
TURN_SECONDS = float(env("PARLOUR_TURN_SECONDS", "120"))
SECRET_SECONDS = float(env("PARLOUR_SECRET_SECONDS", "20"))
DEMO = env("PARLOUR_DEMO", "1") != "0"
