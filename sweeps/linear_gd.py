"""The EPFL study's model A, least squares, over steps of gradient descent."""

from higgs_tune import run_script

if __name__ == "__main__":
    run_script("linear-gd", metric="accuracy")
