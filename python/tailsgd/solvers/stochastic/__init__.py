"""Averaged SGD with automatic step sizes. docs/method.md gives the method."""
