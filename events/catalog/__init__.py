"""The suites and targets that a tenant has saved."""
