"""Finds, builds and runs reproducers."""
