"""What keeps a record small, however long the run. benchmarks/long_records.py has the sizes and times."""

import json
import os
import random
import time
from collections import Counter

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from whyslower.record.events import DAMAGE, parse
from whyslower.record.folder import create_record
from whyslower.record.windows import Windows
from whyslower_probe.stacks import Stack
from whyslower_probe.tally import Tally
from whyslower_probe.writer import Writer


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 400), st.booleans(), st.integers(1, 50)), max_size=300), st.integers(4, 64))
def test_pooling_rare_stacks_keeps_each_lines_samples(samples, most):
    tally, expected = Tally(), Counter()
    for stack, collecting, count in samples:
        tally.add(Stack(stack, (), (("train.py", stack % 5, ""),), False), collecting, None, count / 100, count)
        expected[stack % 5, collecting] += count
    rows, kept = tally.rows(most, random.Random(0).random), Counter()
    for stack, collecting, count, seconds in rows:
        assert abs(seconds - count / 100) < 1e-4
        kept[stack % 5, bool(collecting)] += count
    assert kept == expected
    assert len(rows) <= most + len(expected)


def test_a_pooled_stack_keeps_its_share_on_average():
    tally, rng, drawn = Tally(), random.Random(0), Counter()
    for stack in range(100):
        tally.add(Stack(stack, (), (), False), False, None, 3.0 if stack % 2 else 1.0)
    for _ in range(300):
        for stack, _, _, seconds in tally.rows(10, rng.random):
            drawn[stack % 2] += seconds
    assert 0.72 < drawn[1] / drawn.total() < 0.78


def test_the_workers_of_ever_more_epochs_take_ever_less_room(tmp_path):
    record, sizes = create_record(tmp_path, []), []
    for age in (60, 7 * 86_400):
        os.utime(record / "run.json", (time.time() - age,) * 2)
        for _ in range(200):
            writer = Writer(str(record), "worker")
            writer.emit({"e": "frame", "names": "x" * 30_000})
            writer.flush(is_one_of_many=True)
            writer.close()
        sizes.append(sum(file.stat().st_size for file in record.glob("processes/*.jsonl")))
    assert 3e5 < sizes[0] < 6e5 < sizes[1] < 3e6


ROWS = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 1), st.integers(1, 9), st.sampled_from([0.04, 1e-05, 3]))
    | st.tuples(st.integers(0, 9), st.just(0), st.just(1), st.just(0.5), st.integers(0, 9)),
    max_size=4,
)
HARMS = [("", "")] * 8 + [
    ("0.04", "1e999"),
    ("0.04", "NaN"),
    (",0,", ","),
    ("],[", "],[],["),
    ("}}", ""),
    (",1,", ",,"),
]


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(ROWS, st.booleans(), st.sampled_from(HARMS)), max_size=12))
def test_windows_read_in_bulk_are_those_read_one_by_one(windows):
    bulk, singly, damaged = Windows({}), Windows({}), False
    for start, (rows, turned, harm) in enumerate(windows):
        times = {"start": start, "end": start + 1, "cpu": 1, "gc": 0, "interval": 0.1}
        event = {
            "e": "window",
            **times,
            "samples": rows,
            "turns": {0: [2, start, 0, 0, 0, start, 99]} if turned else {},
        }
        line = json.dumps(event, separators=(",", ":")).replace(*harm, 1).encode()
        bulk.add_line(line)
        try:
            singly.add(parse(line))
        except DAMAGE:
            damaged = True
    bulk.catch_up()
    assert bulk.damaged == damaged

    def content(read):
        samples, stacks = read.samples(range(8))
        return read.columns(), read.turns(0), stacks, samples.window, samples.stack, samples.count, samples.seconds

    np.testing.assert_equal(content(bulk), content(singly))
