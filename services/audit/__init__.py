"""The audit trail: who decided what, read from the log alone, and an export that an outsider can check."""
