"""The HTTP door onto the operations, and the client that comes through it."""
