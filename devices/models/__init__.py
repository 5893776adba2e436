from devices.models.alerts import Alert, Destination, Notice, Rule
from devices.models.history import Event
from devices.models.readings import (
    Arrival,
    Block,
    Calibration,
    ClockState,
    Day,
    Retention,
    SensorClock,
    SitePlan,
)
from devices.models.rollouts import Delivery, Rollout, ShadowTally
from devices.models.sensors import Group, HealthSample, Placement, Sensor, Status, with_status
from devices.models.upkeep import Benchmark, Login, Visit

__all__ = [
    "Alert", "Arrival", "Benchmark", "Block", "Calibration", "ClockState", "Day", "Delivery",
    "Destination", "Event", "Group", "HealthSample", "Login", "Notice", "Placement", "Retention",
    "Rollout", "Rule", "Sensor", "SensorClock", "ShadowTally", "SitePlan", "Status", "Visit",
    "with_status",
]  # fmt: skip
