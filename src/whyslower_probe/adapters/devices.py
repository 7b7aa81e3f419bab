"""Reads the frameworks' own figures about GPUs. Nothing here waits for a device, starts one or resets a counter."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from whyslower_probe.adapters.hooks import Hooks

MEMORY, STEP_TIMES = "GPU memory", "GPU step times"
_EVERY_SECONDS = 0.25
_MAX_PENDING = 8
Levels = Iterator[tuple[str, int]]


def watch_torch(hooks: Hooks, cuda: Any) -> None:
    def read() -> Levels:
        for index in range(cuda.device_count() if cuda.is_initialized() else 0):
            stats = cuda.memory_stats_as_nested_dict(index)
            if stats["reserved_bytes"]["all"]["peak"]:
                for name in ("allocated", "reserved", "inactive_split"):
                    yield f"{index} {name}", stats[f"{name}_bytes"]["all"]["current"]
                yield f"{index} peak", stats["allocated_bytes"]["all"]["peak"]
                yield f"{index} retries", stats["num_alloc_retries"]
                yield f"{index} segments", stats["segment"]["all"]["allocated"]

    def start_clock() -> None:
        """A run on the CPU does not pay for it."""
        if hooks.after_optimizer_step is None and cuda.is_initialized():
            hooks.after_optimizer_step = _StepClock(hooks, cuda).step

    hooks.polls.append((STEP_TIMES, start_clock))
    _poll(hooks, read)


def watch_jax(hooks: Hooks, bridge: Any) -> None:
    def read() -> Levels:
        # Asking JAX for its devices would start them.
        started = [backend for name, backend in list(bridge._backends.items()) if name != "cpu"]
        for index, device in enumerate(device for backend in started for device in backend.local_devices()):
            if stats := device.memory_stats():
                yield f"{index} allocated", stats["bytes_in_use"]
                yield f"{index} peak", stats.get("peak_bytes_in_use", 0)

    _poll(hooks, read)


def watch_tensorflow(hooks: Hooks, module: Any) -> None:
    def read() -> Levels:
        context = module.context_safe()
        if context is not None and context._initialized:
            for index in range(context._num_gpus):
                figures = context.get_memory_info(f"GPU:{index}")
                yield f"{index} allocated", figures["current"]
                yield f"{index} peak", figures["peak"]

    _poll(hooks, read)


def _poll(hooks: Hooks, read: Callable[[], Levels]) -> None:
    owner, due = os.getpid(), 0.0

    def poll() -> None:
        nonlocal due
        # After a fork, an allocator's lock may be held for ever.
        if os.getpid() == owner and time.monotonic() >= due:
            due = time.monotonic() + _EVERY_SECONDS
            hooks.levels.update({("device", name): level for name, level in read()})

    hooks.polls.append((MEMORY, poll))


class _StepClock:
    """Times steps on the device, idle time included, with events that are polled and never waited for.

    It runs on the training thread, since a query from another would spoil a graph that is being captured.
    """

    def __init__(self, hooks: Hooks, cuda: Any) -> None:
        self._hooks = hooks
        self._cuda = cuda
        self._optimizer = self._steps = 0
        self._due = 0.0
        self._device: int | None = None
        self._pending: deque[tuple[Any, int]] = deque()

    def step(self, optimizer: Any) -> None:
        self._steps += id(optimizer) == self._optimizer
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _EVERY_SECONDS
            self._hooks.guard.run(STEP_TIMES, self._mark, optimizer)

    def _mark(self, optimizer: Any) -> None:
        cuda, pending = self._cuda, self._pending
        if not cuda.is_initialized():
            return
        device = next((weight.device for group in optimizer.param_groups for weight in group["params"]), None)
        # An event on a device that the program does not use would take memory there.
        if device is None or device.type != "cuda" or device.index != cuda.current_device():
            return
        if cuda.is_current_stream_capturing():
            return
        if device.index != self._device or (pending and pending[-1][1] == self._steps):
            self._optimizer, self._device = id(optimizer), device.index
            pending.clear()
        while len(pending) > 1 and pending[0][0].query() and pending[1][0].query():
            (start, before), (end, after) = pending.popleft(), pending[0]
            microseconds = 1000 * start.elapsed_time(end) / (after - before)
            self._hooks.levels["device", f"{device.index} step microseconds"] = round(microseconds)
        if len(pending) < _MAX_PENDING:
            event = cuda.Event(enable_timing=True)
            event.record()
            pending.append((event, self._steps))
