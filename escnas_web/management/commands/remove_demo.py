from typing import Any

from escnas_web.demo.contents import describe_removal, remove_demo
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Delete the demo's sensors, readings, dataset and models."

    def run(self, **options: Any) -> Result:
        return {"kept_models": remove_demo()}

    def summarise(self, result: Result) -> str:
        return describe_removal(result["kept_models"])
