"""What the head of a cluster knows from the cluster.yaml that `ray up` left there."""

from pathlib import Path
from typing import Any

from higgs_tune.engines.machine import iterate_own_processes
from higgs_tune.errors import InputError

_CONFIG = "ray_bootstrap_config.yaml"


def launcher_config() -> dict[str, Any] | None:
    """The cluster's settings, or None unless this machine is its head and it is running."""
    path = Path.home() / _CONFIG
    if not path.is_file() or not _autoscaler_runs():
        return None
    import yaml

    return dict(yaml.safe_load(path.read_text(encoding="utf-8")))


def _autoscaler_runs() -> bool:
    """The file outlives its cluster. The process that was started with it does not."""
    for process in iterate_own_processes():
        for argument in process.info["cmdline"] or ():
            if argument.startswith("--autoscaling-config=") and argument.endswith(_CONFIG):
                return True
    return False


def cluster_data() -> str | None:
    """The data file that cluster.yaml names."""
    named = (launcher_config() or {}).get("metadata", {}).get("data")
    if named and "*" not in named and "/" in named and not Path(named).expanduser().exists():
        raise InputError(
            f"cluster.yaml names {named}, which is not on the head; copy it there with "
            f"`ray rsync-up cluster.yaml FILE '{named}'`, or pass `-- --data PATH`"
        )
    return named
