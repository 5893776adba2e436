from typing import Any

from django.core.management.base import CommandParser

from escnas_web.children import ChildCommand
from escnas_web.demo.running import run_demo


class Command(ChildCommand):
    help = "Set the demo up and run its agents. `serve --demo` starts this."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("server", help="the site's address")

    def handle(self, *args: Any, **options: Any) -> None:
        run_demo(options["server"], say=lambda text: print(f"Demo: {text}", flush=True))
