"""The EPFL study's model C, logistic regression, over steps and lengths of SGD."""

from higgs_tune import run_script

if __name__ == "__main__":
    run_script("logistic-sgd", metric="accuracy")
