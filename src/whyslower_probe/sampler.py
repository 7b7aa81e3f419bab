"""The probe's thread: samples the training thread's stack, and writes one window after another."""

from __future__ import annotations

import random
import time
from _thread import allocate_lock, get_ident, get_native_id, start_new_thread
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import FrameType

from whyslower_probe.adapters import Adapters
from whyslower_probe.census.census import Census
from whyslower_probe.counters import Counters
from whyslower_probe.frames import Snapshot
from whyslower_probe.gc_clock import GcClock
from whyslower_probe.gil import Gil
from whyslower_probe.guard import Guard
from whyslower_probe.library_loops import LibraryLoops
from whyslower_probe.loops import LoopWatch
from whyslower_probe.pause import Pause
from whyslower_probe.pulse import Pulse
from whyslower_probe.schedule import Schedule
from whyslower_probe.sources import Sources
from whyslower_probe.stacks import Stack, Stacks
from whyslower_probe.tally import Tally, most_stacks
from whyslower_probe.threads import Threads
from whyslower_probe.writer import Writer

_MAX_STOP_WAIT, _LONGEST_GAP = 2.0, 1.0
_LONG_COLLECTION, _MAX_COLLECTIONS = 0.005, 200


class Sampler:
    def __init__(self, writer: Writer, gc_clock: GcClock, adapters: Adapters) -> None:
        self.writer = writer
        self.guard = Guard(writer.emit)
        self._gc_clock = gc_clock
        self._adapters = adapters
        self._sources = Sources(writer)
        self._stacks = Stacks(self._sources, writer)
        self.counters = Counters(self._sources, self._stacks, writer)
        self._loops = LoopWatch(self.counters)
        self._library_loops = LibraryLoops(self._sources, self.counters)
        self.threads = Threads(self._stacks, self.counters)
        self._pulse = Pulse(writer, self._sources, self.counters, self.threads)
        self._gil = Gil()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self.pause = Pause(self._wake)
        self._census = Census(self._sources, self._stacks, writer, self.guard, adapters.hooks)
        self._schedule = Schedule(time.monotonic())
        # The program's own random numbers must not be touched.
        self._random = random.Random(0)
        self._running = allocate_lock()
        self._stopping = False
        self._ident: int | None = None
        self.native_id: int | None = None
        self._stack: Stack | None = None
        self._interval = self._flushed = self._own_cpu = 0.0
        self._window_start = time.monotonic()
        self._cpu_seconds = time.process_time()
        self._gc_at_window = self._gc_at_sample = gc_clock.seconds()
        self._tally = Tally()
        self._steps_at_sample = self._collections = 0
        self.listeners: list[Callable[[], None]] = []  # called about once a second, for watch(on_finding=...)

    def start(self) -> None:
        if self._running.acquire(False):
            self._stopping = False
            # A bare thread: the program's threading.enumerate() must not change.
            self._ident = start_new_thread(self._run, ())

    def stop(self) -> None:
        self._stopping = True
        self._wake.put(None)
        if self._ident != get_ident() and self._running.acquire(True, _MAX_STOP_WAIT):
            self._running.release()

    def finish(self, error: type[BaseException] | None) -> None:
        self.stop()
        if error is None:
            self.guard.run("loop counting", self._loops.finish, time.monotonic())
        self.guard.run("sampling", self._close_window, time.monotonic())
        self.writer.emit({"e": "end", "t": self.writer.clock(time.monotonic()), "error": error and error.__name__})
        self.writer.flush(self._adapters.is_loader_worker())
        self._beat(time.monotonic())

    def mark(self, frame: FrameType) -> tuple[float, list[int]]:
        """While stopped: ends the window, and looks densely again. Returns the time and the loops around `frame`."""
        found, now = self._stacks.identify_now(frame), time.monotonic()
        self._close_window(now)
        self.writer.flush()
        self._schedule.start_afresh(now)
        return self.writer.clock(now), [loop.id for loop in found[0].loops] if found else []

    def _run(self) -> None:
        self.native_id = get_native_id()
        try:
            self.guard.run("sampling", self._sample_until_stopped)
        finally:
            self.pause.release()
            self._gil.thread_ended()
            self._running.release()

    def _sample_until_stopped(self) -> None:
        self._review_gil()
        self._drain_wakes()
        self._own_cpu = time.thread_time()
        while not self._stopping and not self.writer.broken:
            interval = self._schedule.sample_interval(self._stack, self._adapters.is_loader_worker())
            # Exponential gaps cannot fall into step with the loop. A very long one would make the pulse late.
            gap = min(_LONGEST_GAP, self._random.expovariate(1 / interval))
            due = time.monotonic() + gap
            snapshot = Snapshot(self.threads.watched)
            while not self._stopping and self._sleep_until(due, snapshot):
                started = time.monotonic()
                if self.pause.arrived():
                    self._take_census(paused=True)
                due += time.monotonic() - started
            now = time.monotonic()
            self._sample(snapshot, interval, gap, max(0.0, now - due), now)
            del snapshot  # its frames would keep the program's variables alive
            self._gil.charge(now - due)
            self._adapters.wake(self.guard)
            if self.counters.slow_loop_turned or now - self._window_start >= self._schedule.window_seconds():
                self._review_cost(now)
                self._close_window(now)
                if now - self._flushed >= self._schedule.flush_seconds():
                    self._flushed = now
                    self.writer.flush(self._adapters.is_loader_worker())
                self._request_census(now)
                self._review_gil()
            if now >= self._pulse.due:
                self._beat(now)

    def _review_cost(self, now: float) -> None:
        own, samples = time.thread_time(), self._tally.count
        all_cpu = time.process_time() - self._cpu_seconds
        self._schedule.counts_steps = self.counters.training_thread is not None
        self._schedule.notice_cost(own - self._own_cpu, all_cpu, now - self._window_start, samples)
        self._own_cpu = own

    def _beat(self, now: float) -> None:
        self.guard.run("stalls", self._pulse.beat, now, self._adapters.is_loader_worker())
        if self.guard.failed & {"stalls", "loop counting"}:
            self._pulse.withdraw()
        for listener in tuple(self.listeners):
            self.guard.run("on_finding", listener)

    def _review_gil(self) -> None:
        stack = self._stack
        in_loop = stack is not None and not stack.importing and bool(stack.loops or self.counters.starts)
        self._gil.review(self.threads.others_are_busy, in_loop)

    def _sleep_until(self, due: float, snapshot: Snapshot) -> bool:
        """Takes the snapshot, unless something woke the sampler early, which it returns."""
        try:
            self._wake.get(True, max(0.0, due - time.monotonic()))
        except Empty:
            snapshot.take()
            return False
        self._drain_wakes()
        return True

    def _drain_wakes(self) -> None:
        """Unless a get() has just found it empty, a SimpleQueue waits for ever when a timeout passes at once."""
        with suppress(Empty):
            while True:
                self._wake.get_nowait()

    def _sample(self, snapshot: Snapshot, interval: float, gap: float, lateness: float, now: float) -> None:
        is_usable = bool(snapshot.tops) and self.threads.notice(snapshot) and not self._stopping
        found = self._stacks.identify(snapshot.frames, snapshot.offsets) if is_usable else None
        if found is None:
            return
        stack, user_frames = found
        self._stack = stack
        if self._schedule.notice(stack, now, self.counters.starts):
            self._close_window(now)
        self.guard.run("loop counting", self._loops.look, stack, user_frames, now)
        if not (self._adapters.hooks.fits.last_step or (stack.loops and self.counters.training_thread)):
            self.guard.run("library loops", self._library_loops.look, snapshot.frames[0], stack, now)

        # A call that holds the GIL delays the sample, and the delay is its time. So is a collection's.
        gc_seconds = self._gc_clock.seconds()
        collected, self._gc_at_sample = gc_seconds - self._gc_at_sample, gc_seconds
        collecting = lateness > 5e-4 and collected > lateness / 2
        if self._adapters.hooks.ranks and self._collections < _MAX_COLLECTIONS:
            self._note_collection(collected)
        self._tally.add(stack, collecting, self.threads.working, interval + lateness)
        # One that began during the sampler's own work delayed no sample, and its time would go to other lines.
        if (unseen := collected - gap - lateness) >= _LONG_COLLECTION:
            self._tally.add(stack, True, self.threads.working, unseen)
        self._interval = interval

    def _note_collection(self, seconds: float) -> None:
        """Ranks that collect at different steps each hold up all the others."""
        before, self._steps_at_sample = self._steps_at_sample, self.counters.steps()
        if seconds >= _LONG_COLLECTION and before:
            self._collections += 1
            self._adapters.hooks.emit("collection", steps=[before, self._steps_at_sample], seconds=round(seconds, 4))

    def _close_window(self, now: float) -> None:
        self.guard.run("source copies", self._sources.notice_modules)
        if self.writer.role == "main":
            self.guard.run("versions", self._sources.notice_versions)
        cpu_seconds, gc_seconds = time.process_time(), self._gc_clock.seconds()
        self._adapters.poll(self.guard)
        self.guard.run("growth", self._census.note_reported_levels, now)
        turns = self.counters.collect()
        self.writer.emit(
            {
                "e": "window",
                "start": self.writer.clock(self._window_start),
                "end": self.writer.clock(now),
                "thread": 0 if self.threads.watched == self.threads.main else self.threads.watched,
                "cpu": round(cpu_seconds - self._cpu_seconds, 5),
                "gc": round(gc_seconds - self._gc_at_window, 5),
                "interval": round(self._interval, 5),
                "samples": self._tally.rows(most_stacks(self._adapters.hooks.ranks or 1), self._random.random),
                "turns": turns,
            }
        )
        self._schedule.notice_pace({counter: gain[0] for counter, gain in turns.items()}, now - self._window_start)
        self.counters.slow_turn = self._schedule.window_seconds() / 2
        self._window_start, self._cpu_seconds, self._gc_at_window = now, cpu_seconds, gc_seconds
        self._tally = Tally()

    def _request_census(self, now: float) -> None:
        stack = self._stack
        if stack is None or stack.importing or self._adapters.is_loader_worker() or "growth" in self.guard.failed:
            return
        if not (stack.sites or self.counters.training_thread) or not self._census.is_due(now, self._schedule):
            return
        on_main_thread = self.threads.watched == self.threads.main
        if not on_main_thread and self.counters.training_thread is None:
            self._take_census(paused=False)
        elif not self.pause.requested or not (on_main_thread or self.pause.wanted_from_hook):
            self.pause.release()
            self.guard.run("growth", self.pause.request, on_main_thread)

    def _take_census(self, paused: bool) -> None:
        before, top = time.thread_time(), self.threads.top_frame()
        if top is not None:
            self.guard.run("growth", self._census.take, top, self._schedule, paused)
        del top
        self.pause.release()
        # The census has a budget of its own.
        self._own_cpu += time.thread_time() - before
