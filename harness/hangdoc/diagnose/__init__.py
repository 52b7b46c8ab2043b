"""From snapshots to a verdict. Nothing here looks at anything but the snapshots."""

from hangdoc.diagnose.verdict import diagnose

__all__ = ["diagnose"]
