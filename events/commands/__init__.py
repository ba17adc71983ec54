"""What is recorded of commands themselves, whichever stream they address."""
