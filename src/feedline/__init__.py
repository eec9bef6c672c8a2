"""Fast, exactly resumable input pipelines, without TensorFlow."""
