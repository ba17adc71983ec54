"""A run: its frozen plan, its attempts and its end."""
