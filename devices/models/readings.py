"""Readings are packed, many to a row. devices/readings/records.py has the layout."""

from django.db import models

from devices.models.sensors import Sensor
from nas.registry.models import ModelVersion


class ClockState(models.IntegerChoices):
    RIGHT = 0, "right"
    CORRECTED = 1, "corrected"
    UNCHECKED = 2, "unchecked"  # from a boot during which the sensor never reached the server


class SensorClock(models.Model):
    """When, by the server's clock, a sensor's uptime was zero."""

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="clocks", db_index=False)
    clock = models.BigIntegerField()
    origin = models.FloatField()  # Unix time

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sensor", "clock"], name="one_origin_each")]

    def __str__(self) -> str:
        return f"Clock {self.clock}"


class Arrival(models.Model):
    """The readings of one commit, from any sensors, until they are filed into blocks."""

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="+", db_index=False)
    process = models.CharField(max_length=8, default="")  # which files it, for as long as it lives
    records = models.BinaryField()

    def __str__(self) -> str:
        return f"Arrival {self.pk}"


class Block(models.Model):
    """A quarter of an hour of one sensor's readings from one model. Times are Unix ms."""

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="blocks", db_index=False)
    model = models.ForeignKey(ModelVersion, models.PROTECT, related_name="+", db_index=False)
    start = models.BigIntegerField()
    last = models.BigIntegerField(db_index=True)
    count = models.PositiveIntegerField()
    minutes = models.BinaryField()  # a tally
    records = models.BinaryField()  # last, so that SQLite reads the rest without it

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["sensor", "start", "model"], name="one_block")
        ]

    def __str__(self) -> str:
        return f"Block at {self.start}"


class Day(models.Model):
    """The roll-up of a local day. A new calibration begins another row, so each has one unit."""

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="days", db_index=False)
    model = models.ForeignKey(ModelVersion, models.PROTECT, related_name="+", db_index=False)
    start = models.BigIntegerField(db_index=True)  # midnight, or that calibration's time
    first = models.BigIntegerField()  # its earliest reading
    quarters = models.BinaryField()  # a tally, from the quarter that holds `start`
    histogram = models.BinaryField()  # of its windows' levels

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sensor", "start", "model"], name="one_day")]

    def __str__(self) -> str:
        return f"Day at {self.start}"


class Calibration(models.Model):
    """What turns a sensor's dBFS into dB(A), from a time on."""

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="calibrations")
    since = models.BigIntegerField()  # Unix ms; 0 takes in all its earlier readings
    offset_db = models.FloatField()
    method = models.CharField(max_length=100)

    class Meta:
        ordering = ("since", "id")

    def __str__(self) -> str:
        return f"{self.offset_db:+.1f} dB, {self.method}"


class Retention(models.Model):
    """At most one row. Without it, nothing is deleted."""

    days = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"{self.days} days"


class SitePlan(models.Model):
    """An image under the map's markers, with north at its top."""

    name = models.CharField(max_length=100)
    latitude = models.FloatField()  # of its centre
    longitude = models.FloatField()
    width_metres = models.FloatField()
    content_type = models.CharField(max_length=20)
    image = models.BinaryField()

    def __str__(self) -> str:
        return self.name
