"""A rollout only records what each sensor should run. Sensors converge when they are online."""
