"""Methods that improve a model and bound the optimum. None decides that a fit has converged."""
