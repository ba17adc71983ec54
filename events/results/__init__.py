"""From attempts to outcomes, verdicts, status and readiness."""
