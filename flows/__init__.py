"""Prefect flows: thin orderings of the plain functions in the layers below."""
