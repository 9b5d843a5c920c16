"""Argument validation, resource limits and progress bars."""
