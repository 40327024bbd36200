"""Execution of sweep jobs, in local worker processes or on a Dask cluster."""
