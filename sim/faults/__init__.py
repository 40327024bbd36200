"""Faults that the coordinator injects into peers: churn and Byzantine behaviour."""
