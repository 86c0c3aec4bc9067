"""A user's scikit-learn estimator and scorers, in the terms of a sweep. Only `api` imports this."""
