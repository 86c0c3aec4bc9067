"""The EPFL study's model B: degree 1 to 10 by 50 λ from 1e-8 to 0.3, and the paper's 2e-6."""

from higgs_tune import run_script

if __name__ == "__main__":
    run_script("ridge", metric="accuracy")
