"""Past calls: transcripts of real conversations, imported per agent."""
