"""Runs the gateway and the admin app in this process."""
