"""What goes into one training run and what comes out. Free of torch, so the site can read them."""

from msgspec import Struct, field

from nas.engine.evaluation.detection import DetectionResult
from nas.engine.evaluation.metrics import Evaluation, Misclassification
from nas.engine.hardware.costs import Costs
from sensors_agent.manifest import NoiseGate

RECIPES = {
    "default": "Default: quick, and trained against street noise",
    "light": "Light: no added noise, echo or masks",
    "paper": "The ESC-NAS paper's",
}
DEFAULT_RECIPE, LIGHT_RECIPE, PAPER_RECIPE = RECIPES

# The conditions that every model is tested in.
AS_RECORDED = "as recorded"
GAINS_DB = (10, -20, -40)
SNRS_DB = (20, 10, 0)


def is_published_recipe(recipe_name: str, architecture_name: str) -> bool:
    """Return whether this is a paper's own method, which trains without generated negatives."""
    is_urban = recipe_name == LIGHT_RECIPE and architecture_name.startswith("urban-")
    return recipe_name == PAPER_RECIPE or is_urban


def format_gain_name(decibels: int) -> str:
    return f"gain {decibels:+} dB"


def format_snr_name(decibels: int) -> str:
    return f"SNR {decibels} dB"


CONDITIONS = (AS_RECORDED, *map(format_gain_name, GAINS_DB), *map(format_snr_name, SNRS_DB))


class Recipe(Struct, frozen=True):
    name: str = DEFAULT_RECIPE
    seconds: float = 0
    epochs: int | None = None  # replaces the time limit, and makes the run repeatable
    seed: int = 0
    teacher: str = ""  # a backbone's name, or a Hugging Face model's name or directory


class CurvePoint(Struct, frozen=True):
    progress: float
    step: int
    seconds: float
    loss: float
    validation_score: float | None  # float weights, one window per clip
    validation_map: float | None = field(name="merit", default=None)  # likewise


class FoldTestResult(Struct, frozen=True):
    """All that one test fold says of a file."""

    evaluation: Evaluation
    conditions: dict[str, Evaluation]
    detection: DetectionResult | None = field(name="rejection")
    mistakes: list[Misclassification] = []
    # The same clips and thresholds, before quantisation.
    float_evaluation: Evaluation | None = field(name="in_float", default=None)


class TrainingResult(Struct, frozen=True):
    """The exported file. Every figure is of that file."""

    tflite: bytes
    thresholds: list[float]
    gate: NoiseGate
    costs: Costs
    steps: int
    latency_ms: tuple[float, float]  # median and 95th percentile
    validation: Evaluation | None
    validation_map: float | None = field(name="merit")  # mean average precision
    test: FoldTestResult | None
