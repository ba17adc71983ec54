"""A run as a file: JUnit, Markdown, and its data set with the results beside it."""
