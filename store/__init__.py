"""Postgres: every query, the audit chain, approvals, delegations and the embedded server."""
