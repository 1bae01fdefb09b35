"""Signing people in through an OpenID Connect provider."""
