"""The checks, a module for each sheet. The questions are in notebooks/solutions."""
