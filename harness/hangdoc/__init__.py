"""hangdoc says why a program is stuck."""

__version__ = "0.1.0"
