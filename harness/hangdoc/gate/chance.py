"""Tells a rate that changed from one that only looks different."""

import math

SIGNIFICANCE = 0.01


def rose_beyond_chance(before: int, tries_before: int, now: int, tries_now: int) -> bool:
    return chance_of_rise(before, tries_before, now, tries_now) < SIGNIFICANCE


def chance_of_rise(before: int, tries_before: int, now: int, tries_now: int) -> float:
    """Fisher's exact test, one-sided: the chance of `now` or more if the rate did not change."""
    events = before + now
    all_ways = _log_choose(tries_before + tries_now, events)
    return sum(
        math.exp(_log_choose(tries_now, n) + _log_choose(tries_before, events - n) - all_ways)
        for n in range(now, min(events, tries_now) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
