"""The EPFL study's model A, least squares, over steps of SGD."""

from higgs_tune import run_script

if __name__ == "__main__":
    run_script("linear-sgd", metric="accuracy")
