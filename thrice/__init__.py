"""Thrice tests an AI agent by running every test several times."""
