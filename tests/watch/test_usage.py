import os

from hangdoc.watch.usage import Timeline


def test_a_timeline_of_a_day_stays_small_and_covers_all_of_it():
    timeline = Timeline(os.getpid())
    for second in range(1, 86_401):
        if timeline.is_due(second):
            timeline.add(second, [os.getpid()], second)
    times = [tick.at_s for tick in timeline.ticks]
    assert 100 <= len(times) <= 240
    assert times == sorted(times)
    assert times[0] < 1000
    assert times[-1] > 85_000
