"""What the commands that bring clips in share."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from nas.datasets.catalogue import credits_for
from nas.datasets.layouts.choices import Choices
from nas.datasets.layouts.public import SUBSETS
from nas.datasets.ordering import import_now
from nas.datasets.report import Report
from nas.datasets.serializers import DatasetSerializer
from nas.support.commands import Result, ResultCommand, progress_bar

SHOWN = 10  # of each kind, without --json
_FINDINGS = {
    "silent": "Silent",
    "clipped": "Clipped",
    "duplicates": "Duplicates",
    "duplicates_across_folds": "Duplicates in different folds",
    "thin_classes": "Classes with few clips",
    "one_fold_classes": "Only in one fold, so never both learnt and tested",
}


def add_layout_arguments(parser: CommandParser) -> None:
    add = parser.add_argument
    add(
        "--table", default="", metavar="FILE", help="a spreadsheet of labels, beside or inside PATH"
    )
    add("--file-column", metavar="TITLE", help="columns are guessed, and - means none")
    add("--label-column", action="append", dest="label_columns", metavar="TITLE", help="repeatable")
    for kind in ("fold", "group", "start", "end"):
        add(f"--{kind}-column", metavar="TITLE")
    add("--empty-is-negative", action="store_true", help="no label means none of the classes")
    add("--by-folders", action="store_true", help="take the classes from folders, whatever else")
    add("--label", metavar="CLASS", help="every clip is of this class")
    add("--subset", choices=SUBSETS, help="esc10 of ESC-50, or the paper's 26 classes of FSC22")


def layout_choices(options: dict[str, Any]) -> dict[str, Any]:
    choices = {name: options[name] for name in Choices.__struct_fields__ if options[name]}
    if Path(options["table"]).is_file():
        choices["table_path"] = choices.pop("table")
    return choices


def findings(report: Result) -> list[str]:
    lines = []
    for kind, title in _FINDINGS.items():
        names = [each if isinstance(each, str) else " = ".join(each) for each in report[kind]]
        if names:
            lines.append(
                f"{title} ({len(names):,}): {', '.join(names[:3])}{'…' * (len(names) > 3)}"
            )
    return lines


class ImportCommand(ResultCommand):
    def run_import(self, **what: Any) -> Result:
        with progress_bar() as show:
            made = import_now(on_progress=show, **what)
        dataset = made.into or made
        result = dict(DatasetSerializer(dataset).data, report=Report(dataset).in_full())
        return result | {"problems": made.problems, "added": made.clip_count}

    def summarise(self, result: Result) -> str:
        problems = result["problems"]
        lines = [f"Left out {problem['file']}: {problem['reason']}" for problem in problems[:SHOWN]]
        if len(problems) > SHOWN:
            lines.append(f"{len(problems) - SHOWN:,} more were left out. Its page lists them all.")
        return "\n".join(
            [
                *lines,
                "Imported {added:,} clips, as {kinds}.".format(
                    **result, kinds=" and ".join(result["layouts"])
                ),
                "{name} has {clips:,} clips in {folds} folds ({fold_origin}).".format(**result),
                f"Classes ({result['classes']}): {', '.join(result['class_names'])}.",
                *findings(result["report"]),
                *(
                    f"{o.title}: {o.licence}. Cite {o.citation}"
                    for o in credits_for(result["layouts"])
                ),
            ]
        )
