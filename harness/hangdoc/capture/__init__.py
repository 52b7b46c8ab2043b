"""The only part of hangdoc that touches a live process or its files."""
