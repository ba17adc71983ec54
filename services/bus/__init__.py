"""The bus door onto the operations: commands that wait on a JetStream work queue."""
