"""The Prompt Doctor, Copilot, generated tests and the next reply. They propose; ordinary runs do the testing."""
