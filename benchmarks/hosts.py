"""Test hosts: each has its own network, process table, name, home, /tmp and sshd, and no route out."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.harness import ROOT, wait_for

USER, UID = "physicist", 4242
ADDRESSES = {"laptop": "10.77.0.1", "head": "10.77.0.2", "worker1": "10.77.0.3", "worker2": "10.77.0.4"}
_COUNT_NODES = "import ray; ray.init('auto'); print('alive', sum(node['Alive'] for node in ray.nodes()))"
_BOOT = """
set -e
hostname {name}
mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /dev/shm && mkdir /run/sshd
cp {folder}/host_key /run/host_key
mount --bind {folder}/passwd /etc/passwd && mount --bind {folder}/hosts /etc/hosts
mount --bind {shared} /srv && mount --bind {folder}/{name}/home /home && mount --bind {folder}/{name}/tmp /tmp
ip link set lo up
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip address add {address}/24 dev eth0 && ip link set eth0 up
/usr/sbin/sshd -f /dev/null -h /run/host_key -o UsePAM=no -o PasswordAuthentication=no
touch /tmp/up
sleep infinity
"""


_SLURM_CONF = """
ClusterName=test
SlurmctldHost=laptop
SlurmUser=root
StateSaveLocation=/tmp/slurmctld
SlurmdSpoolDir=/tmp/slurmd
SlurmctldLogFile=/tmp/slurmctld.log
SlurmdLogFile=/tmp/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=worker[1-2] CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
_START_MUNGE = (
    "mkdir /run/munge && /usr/sbin/munged --force --key-file=/srv/munge.key"
    " --log-file=/tmp/munged.log --seed-file=/tmp/munged.seed"
)


def _sh(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True)


class Hosts:
    """The laptop holds the bridge, so the machine's own network is never touched. All see `shared` as /srv."""

    def __init__(self, folder: Path, shared: str | Path) -> None:
        self.folder, self.shared, self.roots, self.pids = folder, shared, {}, {}
        for key in ("host_key", "user_key"):
            _sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "passwd").write_text(
            Path("/etc/passwd").read_text() + f"{USER}:*:{UID}:{UID}::/home/{USER}:/bin/bash\n"
        )
        (folder / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items())
        )

    def home(self, name: str) -> Path:
        return self.folder / name / "home" / USER

    def boot(self, name: str) -> None:
        home, scratch = self.home(name), self.folder / name / "tmp"
        for folder in (home / ".ssh", home / ".config/pip", scratch):
            folder.mkdir(parents=True)
        scratch.chmod(0o1777)
        shutil.copy(self.folder / "user_key.pub", home / ".ssh/authorized_keys")
        if name == "laptop":
            shutil.copy(self.folder / "user_key", home / ".ssh/id_ed25519")
        (home / ".config/pip/pip.conf").write_text("[global]\nno-index = true\nfind-links = /srv\n")
        _sh("chown", "-R", f"{UID}:{UID}", home)

        script = _BOOT.format(name=name, folder=self.folder, shared=self.shared, address=ADDRESSES[name])
        namespaces = "--net", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"
        self.roots[name] = subprocess.Popen(["unshare", *namespaces, "bash", "-c", script])
        self.pids[name] = wait_for(psutil.Process(self.roots[name].pid).children)[0].pid
        link = "nsenter", "--net", "--target", self.pids["laptop"], "ip", "link"
        if name == "laptop":
            _sh(*link, "add", "eth0", "type", "bridge")
        else:
            _sh(*link, "add", name, "type", "veth", "peer", "name", "eth0", "netns", self.pids[name])
            _sh(*link, "set", name, "master", "eth0", "up")
        wait_for((scratch / "up").exists)

    def start(self, name: str, script: str, uid: int = UID) -> subprocess.Popen:
        """Run a shell script on a host, from its user's home."""
        enter = "nsenter", "--target", self.pids[name], "--net", "--pid", "--mount", "--uts", "-S", uid, "-G", uid
        path = f"/home/{USER}/.higgs-tune/venv/bin:/usr/local/bin:/usr/bin:/bin"
        environment = {"HOME": f"/home/{USER}", "USER": USER, "PATH": path, "LANG": "C.UTF-8"}
        arguments = [*map(str, enter), "bash", "-c", f"cd && {script}"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(arguments, env=environment, text=True, **pipes)

    def run(self, name: str, script: str, ok: bool = True, uid: int = UID) -> str:
        process = self.start(name, script, uid)
        output = process.communicate(timeout=600)[0]
        assert (process.returncode == 0) == ok, output
        return output

    def python(self, name: str, code: str) -> str:
        return self.run(name, f"python -c {shlex.quote(code)}")

    def kill(self, name: str) -> None:
        self.roots[name].kill()
        self.roots.pop(name).wait()

    def close(self) -> None:
        for name in list(self.roots):
            self.kill(name)


def can_boot() -> bool:
    return os.geteuid() == 0 and Path("/usr/sbin/sshd").exists()


@contextmanager
def cluster(folder: Path, wheels: str, workers: Sequence[str]) -> Iterator[Hosts]:
    """A laptop with this checkout installed, which has run `ray up` with the committed cluster.yaml."""
    with closing(Hosts(folder, wheels)) as hosts:
        for name in ("laptop", "head", *workers):
            hosts.boot(name)
        laptop = hosts.home("laptop")
        for name in ("higgs_tune", "sweeps"):
            shutil.copytree(ROOT / name, laptop / name)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, laptop)
        config = (ROOT / "cluster.yaml").read_text().replace("YOUR_USER", USER)
        config = re.sub(r"WORKER_ADDRESS_1.*_2", ", ".join(ADDRESSES[name] for name in workers), config)
        (laptop / "cluster.yaml").write_text(config.replace("HEAD_ADDRESS", ADDRESSES["head"]))
        _sh("chown", "-R", f"{UID}:{UID}", laptop)
        hosts.run("laptop", "python3.14 -m venv .higgs-tune/venv && .higgs-tune/venv/bin/pip install -q .")
        # The head installs everything from nothing. The workers run the same commands, and find the libraries there.
        for name in workers:
            _sh("cp", "--archive", "--link", laptop / ".higgs-tune", hosts.home(name))
        hosts.run("laptop", "ray up --yes cluster.yaml")
        wait_for(lambda: f"alive {1 + len(workers)}" in hosts.python("head", _COUNT_NODES), 600, every=5)
        yield hosts


@contextmanager
def slurm_cluster(folder: Path) -> Iterator[Hosts]:
    """SLURM's controller on the laptop, and two nodes. Its commands need SLURM_CONF=/srv/slurm.conf."""
    shared = folder / "shared"
    shared.mkdir()
    (shared / "slurm.conf").write_text(_SLURM_CONF)
    (shared / "munge.key").write_bytes(os.urandom(128))
    (shared / "munge.key").chmod(0o600)
    with closing(Hosts(folder, shared)) as hosts:
        for name, daemon in {"laptop": "slurmctld", "worker1": "slurmd", "worker2": "slurmd"}.items():
            hosts.boot(name)
            hosts.run(name, f"{_START_MUNGE} && SLURM_CONF=/srv/slurm.conf /usr/sbin/{daemon}", uid=0)
        idle = "SLURM_CONF=/srv/slurm.conf sinfo --noheader --states=idle --format=%D"
        wait_for(lambda: hosts.run("laptop", idle, uid=0).strip() == "2", every=0.5)
        yield hosts
