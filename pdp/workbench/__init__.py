"""Trying calls and policies without running anything."""
