"""Talking to the outside for both apps: the proxy, HTTP, accounts at servers, and webhooks."""
