"""The one training path, and online learning."""
