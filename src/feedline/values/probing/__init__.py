"""The parts of type inference: what to try, and how to try it safely."""
