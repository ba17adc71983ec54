"""Calls to the outside: the metered model client, and connections."""
