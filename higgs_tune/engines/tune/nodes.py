"""The cluster as it is now. Nodes come and go during a sweep."""

import time
from contextlib import suppress

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from higgs_tune.engines.packing import validate_library_versions
from higgs_tune.engines.tune.tasks import code_version, version_refusal

_LOOK_EVERY = 1.0
_ANSWER_SECONDS = 60


class Nodes:
    def __init__(self, cpu_cap: int | None, library_versions: dict[str, str]) -> None:
        self._library_versions = library_versions
        self.cpu_cap = cpu_cap
        self.cpus = self._most_cpus = 1
        self._most_memory = 0
        self._seen = {ray.get_runtime_context().get_node_id()}
        self._asked: dict[ray.ObjectRef, str] = {}
        self._next_look = 0.0

    def look(self, wait: bool = False) -> None:
        """Count the resources again, and refuse a node that has another version of the package or a library."""
        if time.monotonic() < self._next_look and not wait:
            return
        self._next_look = time.monotonic() + _LOOK_EVERY
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        cpus = [int(node["Resources"]["CPU"]) for node in nodes]
        self.cpus = max(1, min(sum(cpus), self.cpu_cap or sum(cpus)))
        self._most_cpus = max(cpus, default=1)
        self._most_memory = max((node["Resources"].get("memory", 0) for node in nodes), default=0)
        for node in nodes:
            if node["NodeID"] not in self._seen:
                self._seen.add(node["NodeID"])
                host = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
                self._asked[_request_versions(node["NodeID"], list(self._library_versions))] = host
        if self._asked:
            self._check_versions(_ANSWER_SECONDS if wait else 0)

    def _check_versions(self, timeout: float) -> None:
        answers, _ = ray.wait(list(self._asked), num_returns=len(self._asked), timeout=timeout)
        for answer in answers:
            host = self._asked.pop(answer)
            with suppress(ray.exceptions.RayError):  # the node has gone
                version, library_versions = ray.get(answer)
                if version != code_version():
                    raise version_refusal(host, version, code_version())
                validate_library_versions(host, library_versions, self._library_versions)

    def grantable_memory(self, memory: int) -> int:
        """A request above every node's memory would wait for ever. It runs alone instead."""
        return min(memory, int(0.9 * self._most_memory))

    def grantable_cpus(self, shared: bool) -> int:
        """The cores of one machine. Where others share the cluster, those that they hold may never come free."""
        wanted = min(self.cpus, self._most_cpus)
        if shared and _free_cpus() < wanted:
            time.sleep(0.5)  # Ray's count lags behind the end of our own tasks
            return max(1, min(wanted, _free_cpus()))
        return wanted


def _free_cpus() -> int:
    return int(ray.available_resources().get("CPU", 0))


def _request_versions(node_id: str, package_names: list[str]) -> ray.ObjectRef:
    # Nested, so that it is pickled by value and runs on a node with any version or none.
    def get_versions() -> tuple[str, dict[str, str]]:
        try:
            from higgs_tune.engines.tune.tasks import code_version as get_installed_version
        except ImportError:
            return "missing or too old", {}
        try:
            from higgs_tune.provenance.libraries import get_library_versions
        except ImportError:
            return get_installed_version(), {}
        return get_installed_version(), get_library_versions(package_names)

    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return ray.remote(get_versions).options(num_cpus=0, scheduling_strategy=strategy).remote()
