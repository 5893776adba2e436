"""Search strategies and the Pareto front."""
