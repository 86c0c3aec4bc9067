"""A BLAS library that a family loads after the engine has opened is limited to one thread too."""

import os
import subprocess
import sys

SCRIPT = """
import threadpoolctl
from higgs_tune.cli import main
from higgs_tune.models import ridge

solve = ridge._solve

def solve_and_print_threads(*arguments):
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    print("BLAS threads:", max(library["num_threads"] for library in libraries))
    return solve(*arguments)

ridge._solve = solve_and_print_threads
main()
"""


def test_ridge_fits_use_one_blas_thread(events_file, tmp_path):
    options = ["--set=degree=1", "--set=lambda=1e-6", "--folds=2", "--repeats=1", "--cpus=1", "--engine=local"]
    command = [sys.executable, "-c", SCRIPT, "sweep", "ridge", "--data", events_file, "--out", tmp_path, *options]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert {line for line in process.stdout.splitlines() if "BLAS threads" in line} == {"BLAS threads: 1"}
