"""One run from start to end: fault injection, scripts and the timeline."""
