"""Read models, built from the log and disposable. Internal."""
