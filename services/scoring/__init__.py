"""Judges one conversation: rules, metrics and the reviewer."""
