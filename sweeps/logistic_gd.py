"""The EPFL study's model C, logistic regression, over steps and λ of gradient descent."""

from higgs_tune import run_script

if __name__ == "__main__":
    run_script("logistic-gd", metric="accuracy")
