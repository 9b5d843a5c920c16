"""scikit-learn estimators, which translate arguments and results for `training`."""
