"""What the API answers with, worded in the reader's language."""
