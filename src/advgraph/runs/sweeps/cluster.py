"""Running a sweep's notebooks on Dask. Notebooks travel both ways, so no disk need be shared."""

import contextlib
import itertools
import logging
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, NamedTuple

import dask
from distributed import (
    Client,
    LocalCluster,
    Reschedule,
    Worker,
    WorkerPlugin,
    as_completed,
    get_worker,
)

from advgraph.core.errors import InputError
from advgraph.runs.kernels import machine
from advgraph.runs.kernels.notebook import Execution, execute
from advgraph.runs.kernels.starting import Kernels
from advgraph.runs.sweeps.inputs import Versions
from advgraph.runs.sweeps.plan import Plan, package_digest

_QUEUED = 1000  # runs handed to the scheduler at a time


class Outcome(NamedTuple):
    """A run's execution, and the version of each file that it read, as its worker found them."""

    execution: Execution
    read: dict[str, str | None]


def local_shape(plan: Plan, workers: int | None) -> tuple[int, int]:
    """Divide this machine: return the number of workers, and the threads of each one's kernel.

    There is at most one worker per core. The default is one per GPU for a notebook whose
    ``device`` is not the CPU, and otherwise one per core.
    """
    cores, device = machine.cores(), plan.parameters.get("device")
    if workers is None:
        on_gpu = device and any(
            v.get("device", device.default) != "cpu" for v in plan.runs.values()
        )
        workers = (on_gpu and len(machine.gpus())) or cores
    workers = min(workers, cores, len(plan.runs))
    return workers, min(cores // workers, machine.thread_limit() or cores)


def run_on_cluster(
    plan: Plan, keys: Sequence[str], name: str, workers: int | None, scheduler: str | None
) -> Generator[tuple[str, Outcome]]:
    """Execute the runs ``keys`` of a plan, and yield each as it ends.

    Args:
        plan: The sweep.
        keys: Which of its runs to execute.
        name: Tells this sweep from others on the same cluster.
        workers: For a local cluster; see `local_shape`.
        scheduler: The address of a running scheduler, or ``None`` to start a local cluster.
    """
    count, threads = (0, None) if scheduler else local_shape(plan, workers)
    count = min(count, len(keys))
    with _connect(scheduler) if scheduler else _start(count) as client:
        client.register_plugin(_Runner(plan, name, threads, local_workers=count), name=name)
        waiting, submitted, finished = iter(keys), {}, as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for key in itertools.islice(waiting, count):
                future = client.submit(_run, name, plan.runs[key], pure=False)
                submitted[future] = key
                finished.add(future)

        try:
            submit(_QUEUED)
            for future in finished:
                try:
                    result = future.result()
                except CancelledError as error:
                    message = f"Lost the scheduler at {scheduler}. Run the sweep again to resume."
                    raise InputError(message) from error
                except Exception as error:  # such as a run that killed several workers in turn
                    message = f"{type(error).__name__}: {error}"
                    result = Outcome(Execution(plan.notebook, message), {})
                yield submitted.pop(future), result
                future.release()
                submit(1)
        finally:
            if client.status == "running":
                client.cancel(list(submitted))
                client.unregister_worker_plugin(name)


@contextlib.contextmanager
def _start(workers: int) -> Iterator[Client]:
    """Start workers as threads: the kernels are processes already, and a script needs no guard."""
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.tick.limit": "1h",
        "distributed.admin.system-monitor.interval": "10s",
        "distributed.scheduler.worker-ttl": None,  # a laptop may sleep in the middle
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with (
        dask.config.set(quiet),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            memory_limit=None,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            host="127.0.0.1",
            protocol="tcp://",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


class _Runner(WorkerPlugin):
    """What a worker holds during a sweep: the notebook, and a source of kernels."""

    def __init__(self, plan: Plan, group: str, threads: int | None, local_workers: int) -> None:
        self.notebook, self.group = plan.notebook, group
        self.threads, self.local_workers = threads, local_workers
        self.package = None if local_workers else plan.package
        self.folder, self.notebook_folder = Path.cwd(), plan.path.parent

    def setup(self, worker: Worker) -> None:
        devices, share, self.claim = machine.gpus(), {}, None
        if self.local_workers:  # a local cluster numbers its workers from 0
            share = machine.gpu_share(devices, int(worker.name), self.local_workers)
        elif devices:
            share["CUDA_VISIBLE_DEVICES"], self.claim = machine.claim_gpu(devices, self.group)
        threads = self.threads or machine.thread_limit() or 1
        self.kernels, self.versions = Kernels(threads, share, self.notebook_folder), Versions()
        self.same_package = self.package is None or self.package == package_digest()

    def teardown(self, worker: Worker) -> None:
        self.kernels.close()
        if self.claim:
            self.claim.release()

    def run(self, values: dict[str, Any]) -> Outcome:
        if not self.same_package:
            message = f"The worker at {get_worker().address} has a different advgraph installed."
            return Outcome(Execution(self.notebook, message), {})
        folder = self.folder if self.folder.is_dir() else Path.cwd()
        result = execute(self.notebook, values, self.kernels, folder, witness=True)
        if result.error and self.kernels.closed:
            raise Reschedule  # the worker is leaving, through no fault of the run
        return Outcome(result, self.versions.read_in(result.seen))


def _run(name: str, values: dict[str, Any]) -> Outcome:
    runner = get_worker().plugins[name]
    assert isinstance(runner, _Runner)
    return runner.run(values)
