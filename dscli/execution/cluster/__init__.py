"""Runs a plan on a Dask cluster, with the same output as on one machine."""
