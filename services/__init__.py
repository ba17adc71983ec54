"""Everything that acts: the operations, their doors, and the orchestrator. Internal."""
