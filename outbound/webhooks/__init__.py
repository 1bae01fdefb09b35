"""Tells other systems of pending approvals, alerts and checkpoints."""
