"""What the assistants suggest, and what the retests make of it."""
