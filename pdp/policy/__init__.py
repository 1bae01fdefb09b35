"""The tenant's policies, in any language, over one request."""
