"""The committed cluster.yaml on a head and two workers. The tests share the cluster, and run in order."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import ray.autoscaler
import yaml

from benchmarks.harness import ROOT, wait_for
from benchmarks.hosts import ADDRESSES, can_boot, cluster
from tests.helpers import assert_same_result, finish, fits_stored, query, sets, summary_of, write_events

LONG = [*sets(n_estimators=300, max_depth="5,6", gamma="0,0.1"), "--scheduler=none"]


def test_the_aws_example_fits_ray_s_schema():
    config = yaml.safe_load((ROOT / "cluster-aws.yaml").read_text())
    jsonschema.validate(config, json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text()))
    assert config["available_node_types"]["spot"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    for kind in config["available_node_types"].values():
        assert kind["node_config"]["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"] >= 50


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, wheels):
    if not can_boot():
        pytest.skip("test hosts need root and sshd")
    with cluster(tmp_path_factory.mktemp("hosts"), wheels, ["worker1", "worker2"]) as hosts:
        write_events(hosts.home("laptop") / "mine.parquet", 2500, 0.03)
        hosts.run("laptop", "ray rsync-up cluster.yaml mine.parquet '~/events.parquet'")
        yield hosts


def on_the_laptop(hosts, name, *options):
    hosts.run(
        "laptop", f"python sweeps/xgb_grid.py --engine=local --data mine.parquet --out {name} {' '.join(options)}"
    )
    return hosts.home("laptop") / name


def submit(hosts, out, *options):
    return hosts.start("laptop", f"ray submit cluster.yaml sweeps/xgb_grid.py -- --out {out} {' '.join(options)}")


def hosts_of(run):
    return {host for (host,) in query(run, "select distinct host from units")} if fits_stored(run) else set()


@pytest.mark.slow
def test_ray_submit_runs_the_grid_on_all_nodes_and_says_how_to_fetch_it(hosts):
    shown = hosts.run("laptop", "ray submit cluster.yaml sweeps/xgb_grid.py")
    assert "http://127.0.0.1:8265" in shown
    hosts.run("laptop", re.search(r"Fetch the results with: (.*)", shown)[1].strip())
    fetched = hosts.home("laptop") / "xgb-events"
    assert set(summary_of(fetched)["work"]) == {"head", "worker1", "worker2"}
    assert_same_result(fetched, on_the_laptop(hosts, "local"))
    assert not list(hosts.home("worker1").glob("*.parquet"))


@pytest.mark.slow
def test_the_dashboard_is_on_loopback_and_wants_the_token(hosts):
    assert re.findall(r"(\S+):8265\s", hosts.run("head", "ss -ltn")) == ["127.0.0.1"]
    assert "401" in hosts.python("head", "import requests; print(requests.get('http://127.0.0.1:8265/api/jobs/'))")


@pytest.mark.slow
def test_every_other_script_and_ray_job_submit_run_there(hosts):
    for script in sorted(set((ROOT / "sweeps").glob("*.py")) - {ROOT / "sweeps/xgb_grid.py"}):
        hosts.run(
            "laptop", f"ray submit cluster.yaml sweeps/{script.name} -- --out {script.stem} --folds 2 --repeats 1"
        )
        assert summary_of(hosts.home("head") / script.stem)["data"]["rows"] == 2500
    job = "ray job submit --address http://127.0.0.1:8265 --working-dir job -- python ridge_search.py --rows 2000"
    hosts.run("head", f"mkdir job && cp ridge_search.py job && {job}")
    assert summary_of(hosts.home("head") / "runs/ridge-events")["data"]["rows"] == 2000


@pytest.mark.slow
def test_ray_exec_repeats_a_study_there(hosts):
    shown = hosts.run("laptop", "ray exec cluster.yaml 'higgs-tune reproduce epfl --rows 600'")
    hosts.run("laptop", re.search(r"Fetch the results with: (.*)", shown)[1].strip())
    assert summary_of(hosts.home("laptop") / "epfl-events/ridge")["engine"] == "ray"


@pytest.mark.slow
def test_a_node_with_other_code_is_refused_by_name(hosts):
    (module,) = hosts.home("worker2").glob(".higgs-tune/venv/lib/*/site-packages/higgs_tune/__init__.py")
    source = module.read_text()
    module.write_text(re.sub(r'__version__ = ".*"', '__version__ = "0.0.7"', source))
    try:
        shown = submit(hosts, "refused", *LONG).communicate(timeout=200)[0]
    finally:
        module.write_text(source)
    assert re.search(r"node worker2 \(10.77.0.4\) has higgs-tune 0.0.7", shown), shown
    assert not (hosts.home("head") / "refused/summary.json").exists()


@pytest.mark.slow
def test_a_late_node_gets_work_and_a_dead_host_loses_none(hosts):
    hosts.run("worker2", "ray stop --force")
    run, sweep = hosts.home("head") / "shaken", submit(hosts, "shaken", *LONG)
    wait_for(lambda: "worker1" in hosts_of(run), 120, every=0.3)
    hosts.kill("worker1")
    hosts.run("worker2", f"RAY_AUTH_MODE=token ray start --address={ADDRESSES['head']}:6379 >/dev/null 2>&1")
    finish(sweep, timeout=400)
    assert hosts_of(run) == {"head", "worker1", "worker2"}
    assert_same_result(run, on_the_laptop(hosts, "calm", *LONG))
