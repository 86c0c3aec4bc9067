"""The committed batch scripts under a real SLURM, on test hosts. Jobs use this interpreter and this checkout."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.harness import ROOT, wait_for
from benchmarks.hosts import can_boot, slurm_cluster
from tests.helpers import SMALL_XGB, assert_same_result, fits_stored, query, summary_of

pytestmark = pytest.mark.slow
LIVE_RAY = "pgrep --runstates R,S,D -fa '[r]aylet|[g]cs_server|[r]ay::' || true"  # a test host reaps no orphans
# Its fits are slow until the file `go` is there, so a test decides when the sweep may end.
SCRIPT = """
import os, time
from higgs_tune import run_script
from higgs_tune.engines.machine import granted_cpus, granted_memory
from higgs_tune.models import find_family

class Held(type(find_family("xgb"))):
    def score_cells(self, *arguments):
        for _ in range(20):
            time.sleep(0 if os.path.exists("/srv/go") else 0.1)
        return super().score_cells(*arguments)

print("granted", granted_cpus(), granted_memory() >> 20, flush=True)
run_script(Held())
""".lstrip()


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, events_file):
    if not (can_boot() and Path("/usr/sbin/slurmd").exists()):
        pytest.skip("this needs root, sshd, and the packages slurmd, slurmctld and munge")
    with slurm_cluster(tmp_path_factory.mktemp("slurm")) as hosts:
        shutil.copy(events_file, hosts.shared)
        (hosts.shared / "held.py").write_text(SCRIPT)
        yield hosts


def slurm(hosts, command):
    environment = f"SLURM_CONF=/srv/slurm.conf PYTHONPATH={ROOT} PATH={Path(sys.executable).parent}:$PATH"
    # OpenBLAS's settings choose its kernels, and so the last digit of a sum.
    blas = shlex.join(f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_"))
    return hosts.run("laptop", f"cd /srv && {environment} {blas} {command}", uid=0).strip()


def submit(hosts, script, request, out):
    sweep = f"python held.py --data events.parquet --out {out} {' '.join(SMALL_XGB)}"
    return slurm(hosts, f"sbatch --parsable {request} {ROOT}/slurm/{script}.sbatch {sweep}")


def output_of(hosts, job):
    wait_for(lambda: not slurm(hosts, "squeue --noheader"), 240, every=0.5)
    return (hosts.shared / f"slurm-{job}.out").read_text()


def test_one_node_heeds_the_job_s_limits_and_continues_after_sigterm(hosts, xgb_run):
    run, request = hosts.shared / "one", "--cpus-per-task=1 --mem=3000"
    job = submit(hosts, "one-node", request, run.name)
    wait_for(lambda: fits_stored(run), 120)
    slurm(hosts, f"scancel --batch --signal=TERM {job}")  # as --signal does before the time limit
    shown = output_of(hosts, job)
    _, cpus, megabytes = shown.splitlines()[0].split()
    assert cpus == "1" and 2000 < int(megabytes) < 3000
    assert "Interrupted" in shown.splitlines()[-1] and "Winner" not in shown

    (hosts.shared / "go").touch()
    assert "Winner" in output_of(hosts, submit(hosts, "one-node", request, run.name))
    assert_same_result(run, xgb_run)
    assert fits_stored(run) == fits_stored(xgb_run)


def test_several_nodes_share_the_work_and_ray_ends_with_the_job(hosts, xgb_run):
    run = hosts.shared / "several"
    (hosts.shared / "go").unlink(missing_ok=True)
    job = submit(hosts, "several-nodes", "--nodes=2 --mem=4000", run.name)
    wait_for(lambda: fits_stored(run) and len(query(run, "select distinct host from units")) == 2, 240, every=0.3)
    (hosts.shared / "go").touch()
    assert "Winner" in output_of(hosts, job)
    assert set(summary_of(run)["work"]) == {"worker1", "worker2"} and summary_of(run)["engine"] == "ray"
    assert_same_result(run, xgb_run)
    for name in ("worker1", "worker2"):
        wait_for(lambda name=name: not hosts.run(name, LIVE_RAY), every=1)
