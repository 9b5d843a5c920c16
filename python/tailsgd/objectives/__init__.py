"""What the solvers minimise, and the lower bound on its optimum."""
