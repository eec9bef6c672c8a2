"""The page that `feedline view` writes."""
