"""Reads a CPython interpreter from outside, with no symbols beyond those it exports."""
