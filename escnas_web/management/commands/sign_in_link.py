from typing import Any

from escnas_web.team.signing_in import administrator, sign_in_link
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Print a link that signs the administrator in. It works once, within a day."

    def run(self, **options: Any) -> Result:
        return {"link": sign_in_link(administrator())}

    def summarise(self, result: Result) -> str:
        return str(result["link"])
