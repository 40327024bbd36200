"""Pure functions and kernels on rating profiles: similarity, trust, baselines and predictors."""
