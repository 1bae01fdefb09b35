"""Talking to the outside for both apps: accounts at servers, and webhooks."""
