"""The evaluation step, by which a user's own workflow records metrics and cells on the attempt that called it."""
