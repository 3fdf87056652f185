"""Reads stacks: files that hold many samples, along an axis or in groups."""
