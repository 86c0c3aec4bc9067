"""The Ray tasks of a sweep, and the handle that submits them."""

import hashlib
import socket
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from uuid import uuid4

import numpy as np
import ray

import higgs_tune
from higgs_tune.engines import remote
from higgs_tune.engines.packing import PackedWorkload
from higgs_tune.errors import SweepError


@cache
def code_version() -> str:
    """The version with a digest of the source, since `ray up --no-restart` leaves old code under the same number."""
    sources = sorted(Path(higgs_tune.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{higgs_tune.__version__} (source {digest[:8]})"


def version_refusal(host: str, found: str, expected: str) -> SweepError:
    return SweepError(f"node {host} has higgs-tune {found}, but the driver has {expected}; run `ray up` again")


# Ray retries a task whose process or host died. An exception would only recur, so it comes back as a value.
@ray.remote(max_retries=remote.MOST_RETRIES, scheduling_strategy="DEFAULT")
def _run(version: str, key: str, workload_parts: list[np.ndarray], packed_task: bytes) -> bytes:
    if code_version() != version:
        host = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        return remote.pack_failure(version_refusal(host, code_version(), version))
    return remote.serve(key, lambda: workload_parts, packed_task)


@dataclass(frozen=True)
class Request:
    """A task, packed so that a trial can pass it on without loading the family's libraries."""

    name: str
    packed_task: bytes
    memory: int = 0
    cpus: int = 1


@dataclass(frozen=True)
class Submitter:
    """The workload goes to tasks by reference, so each node receives it once and workers read it in place."""

    workload: ray.ObjectRef
    key: str
    version: str
    environment: dict[str, str]

    @classmethod
    def of(cls, workload: PackedWorkload, environment: dict[str, str]) -> Submitter:
        parts = [np.frombuffer(part, np.uint8) for part in workload.parts]
        return cls(ray.put(parts), uuid4().hex, code_version(), remote.WORKER_ENVIRONMENT | environment)

    def submit(self, request: Request) -> ray.ObjectRef:
        task = _run.options(
            name=request.name, num_cpus=request.cpus, memory=request.memory, runtime_env={"env_vars": self.environment}
        )
        return task.remote(self.version, self.key, self.workload, request.packed_task)


def packed_outcomes(task: ray.ObjectRef) -> bytes:
    """Waits for the task. What Ray could not mend by retrying becomes a failure like any other."""
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        return remote.pack_failure(error)
