"""From a request for a run to its frozen plan."""
