"""Gradient descent, damped Newton, L-BFGS-B and TRON as published, for `solve`."""
