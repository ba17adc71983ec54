"""What users write: suites, cases, rules, metrics, targets and transcripts."""
