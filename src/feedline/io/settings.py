"""How remote files are read. Assigning to a setting takes effect at once, in this process."""

retry_pauses: tuple[float, ...] = (0, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
"""Seconds before each retry of a request that may succeed later."""

silence_seconds: float = 60
"""How long a web server or Cloud Storage may say nothing before the request is tried again."""

disk_cache_bytes: int = 0
"""Local disk space for copies of remote data. 0 leaves it to FEEDLINE_DISK_CACHE_BYTES."""

disk_cache_folder: str = ""
"""Where those copies are. "" leaves it to FEEDLINE_DISK_CACHE_DIR, or the cache folder."""
