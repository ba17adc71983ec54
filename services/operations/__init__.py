"""The table of commands and reads, which every door leads to."""
