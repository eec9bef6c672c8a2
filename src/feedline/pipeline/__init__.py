"""`Dataset`, its stages, the planner, and iterators with their checkpoints."""
