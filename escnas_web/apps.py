from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "escnas_web"

    def ready(self) -> None:
        # Makes ours the Celery app that every thread sends through.
        from escnas_web.celery import app

        app.set_default()
