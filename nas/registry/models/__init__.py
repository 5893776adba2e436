from nas.registry.models.jobs import Assessment, CalibrationJob, ModelJob, StarterJob
from nas.registry.models.versions import (
    SCORE_FIELDS,
    STARTER_RECIPE,
    Measurement,
    ModelVersion,
    Scored,
    offered,
    without_scores,
)

__all__ = [
    "SCORE_FIELDS", "STARTER_RECIPE", "Assessment", "CalibrationJob", "Measurement", "ModelJob",
    "ModelVersion", "Scored", "StarterJob", "offered", "without_scores",
]  # fmt: skip
