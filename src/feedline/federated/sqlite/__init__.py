"""TensorFlow Federated's SQLite files: opening, reading and writing them."""
