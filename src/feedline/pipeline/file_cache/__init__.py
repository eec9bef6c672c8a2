"""How `cache(filename)` tells whether its files hold what the pipeline would give now."""
