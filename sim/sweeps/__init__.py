"""Parameter sweeps: planning, caching, execution and statistics of many runs of a scenario."""
