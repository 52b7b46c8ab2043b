"""Shrinks the input of a compiler hang. A reducer proposes candidates; this package judges them."""
