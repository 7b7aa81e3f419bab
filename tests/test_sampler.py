"""The sampler's sleep, and what it charges to garbage collection."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from whyslower_probe.adapters import Adapters
from whyslower_probe.frames import Snapshot
from whyslower_probe.sampler import Sampler
from whyslower_probe.writer import Writer


class StoppedClock:
    reading = 0.0

    def seconds(self):
        return self.reading


def test_a_sleep_that_is_over_at_once_does_not_last_for_ever(tmp_path, monkeypatch):
    sampler = Sampler(Writer(str(tmp_path), "main"), StoppedClock(), Adapters())
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)

    def sleep_often():
        # Python's fault shows only if the timeout passes within the call, about once in some thousand tries.
        for _ in range(30_000):
            sampler._wake.put(None)
            sampler._sleep_until(1.0, Snapshot(0))
            sampler._sleep_until(1e-7, Snapshot(0))

    sleeper = threading.Thread(target=sleep_often, daemon=True)
    sleeper.start()
    sleeper.join(120)
    assert not sleeper.is_alive()


@pytest.mark.parametrize(
    ("gap", "lateness", "charged"),
    [
        pytest.param(0.01, 0.1, 0.11, id="delays the sample"),
        pytest.param(0.01, 0.0, 0.09, id="falls into the sampler's own work"),
        pytest.param(0.5, 0.0, 0.0, id="is over before the sample, as any line may be"),
    ],
)
def test_a_collection_of_a_tenth_of_a_second_that(tmp_path, gap, lateness, charged):
    clock, adapters = StoppedClock(), Adapters()
    sampler = Sampler(Writer(str(tmp_path), "main"), clock, adapters)
    adapters.hooks.connect(sampler.counters, sampler.pause, sampler.guard, sampler.writer)

    def sample():
        snapshot = Snapshot(sampler.threads.watched)
        snapshot.take()
        sampler._sample(snapshot, 0.01, gap, lateness, time.monotonic())
        return sampler._tally.rows(128, lambda: 0.5)

    clock.reading = 0.1
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(sample).result()
    assert rows
    assert sum(seconds for _, collecting, _, seconds, *_ in rows if collecting) == pytest.approx(charged)
