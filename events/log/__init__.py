"""The event log and the ownership of long work, each with two adapters."""
