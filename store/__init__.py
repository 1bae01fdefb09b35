"""Postgres: every query, and nothing else."""
