from typing import Any

from django.core.management.base import CommandParser

from escnas_web.team.signing_in import administrator
from escnas_web.team.tokens import command_line_token
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Print the administrator's token, for the header `Authorization: Token …`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--new", action="store_true", help="revoke the present token first")

    def run(self, **options: Any) -> Result:
        self.is_audited = options["new"]  # scripts ask for it with every request
        return {"token": command_line_token(administrator(), options["new"])}

    def summarise(self, result: Result) -> str:
        return str(result["token"])
