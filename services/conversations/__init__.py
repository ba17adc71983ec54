"""Holding a conversation: the caller, the agent with its flow, and the tools."""
