"""The gateway as an OAuth resource, and its own authorization server."""
