"""The files that users write: suites, outputs and past calls."""
