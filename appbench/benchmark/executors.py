"""Where tasks run: in this process, in local processes, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import cycle
from typing import Any

import cloudpickle

from appbench.benchmark.imports import import_large
from appbench.benchmark.planning import Plan
from datamodules.errors import UserError


def executor_for(plan: Plan) -> Executor:
    request = plan.request
    if request.is_serial or not (request.cluster or any(map(plan.missing, plan.rows))):
        return InProcess()
    if not request.cluster:
        return LocalProcesses(request.jobs, plan.devices)
    try:
        from appbench.benchmark.cluster import Cluster
    except ModuleNotFoundError as error:
        raise UserError("--cluster needs Dask. Install appbench with its `cluster` extra.") from error
    return Cluster(request.cluster)


class InProcess(Executor):
    """Does each task at once, in the thread that submits it."""

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(task(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


class LocalProcesses(ThreadPoolExecutor):
    """Each thread keeps one process, so that a process keeps its GPU, and its death costs no other task."""

    def __init__(self, size: int, devices: list[str]) -> None:
        self.size = size
        self._devices, self._own, self._is_stopped = cycle(devices), threading.local(), False
        self._pools: list[ProcessPoolExecutor] = []
        self._others = set(multiprocessing.active_children())
        super().__init__(size, initializer=lambda: self._start(next(self._devices)))

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        return super().submit(self._do, task, arguments, options)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stops at once, whatever is running."""
        self._is_stopped = True
        super().shutdown(wait=False, cancel_futures=True)
        for child in set(multiprocessing.active_children()) - self._others:
            child.kill()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def _start(self, device: str) -> None:
        self._own.device = device
        self._own.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve, (device,))
        self._pools.append(self._own.pool)

    def _do(self, *call: Any) -> Any:
        pickled = cloudpickle.dumps(call)  # which takes a notebook's callbacks and lambdas too
        try:
            return self._own.pool.submit(_call, pickled).result()
        except BrokenProcessPool:
            if self._is_stopped:
                raise
            self._start(self._own.device)
        try:
            return self._own.pool.submit(_call, pickled).result()
        except BrokenProcessPool as error:
            self._start(self._own.device)
            raise UserError("Its process died twice. It may have run out of memory.") from error


def _serve(device: str) -> None:
    import torch

    from appbench.training.process import configure_process

    configure_process()
    if device != "cpu":
        torch.cuda.set_device(device)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()
    import_large("lightning")


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(pickled: bytes) -> Any:
    task, arguments, options = cloudpickle.loads(pickled)
    return task(*arguments, **options)
