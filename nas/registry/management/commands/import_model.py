from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.management.base import CommandParser

from nas.engine.tflite.inspection import INPUTS, InputFormat
from nas.registry.importing import import_model
from nas.registry.serializers import ModelVersionSerializer
from nas.registry.summaries import summarise_costs
from nas.support.commands import Result, ResultCommand


class Command(ResultCommand):
    help = "Import a .tflite file that was made elsewhere, to measure, score and roll out."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("tflite", type=Path)
        add(
            "--labels", type=Path, required=True, metavar="FILE", help="in the order of its outputs"
        )
        add("--name", default="")
        add(
            "--input", choices=INPUTS, required=True, help="; ".join(map(": ".join, INPUTS.items()))
        )
        add("--sample-rate", type=int, required=True, metavar="HZ")
        add("--seconds", type=float, help="in a window, if its input has no fixed length")
        for count in ("--fft-size", "--hop", "--mels"):
            add(count, type=int, metavar="N")
        for edge in ("--low-hz", "--high-hz"):
            add(edge, type=float, metavar="HZ")
        add("--reference", choices=["max", "one"], help="of librosa's power_to_db")
        add("--multi-label", action="store_true")
        add("--threshold", type=float)

    def run(self, **options: Any) -> Result:
        names = ("name", "multi_label", "threshold", *InputFormat.__struct_fields__)
        with options["tflite"].open("rb") as tflite, options["labels"].open("rb") as labels:
            version = import_model(File(tflite), File(labels), **{n: options[n] for n in names})
        return dict(ModelVersionSerializer(version).data)

    def summarise(self, result: Result) -> str:
        return f"Imported {result['model']}, in {result['number_type']}.\n{summarise_costs(result)}"
