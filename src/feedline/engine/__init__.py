"""Nodes, blocks, the driver, the planner, state and the task runner. It names no operator."""
