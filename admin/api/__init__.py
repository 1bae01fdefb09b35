"""The /v1 API, one module for each area."""
