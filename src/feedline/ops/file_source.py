"""What the sources share that stand for a list of files."""

from feedline.engine.context import Context
from feedline.engine.node import Node
from feedline.fingerprints.reads import is_watched
from feedline.io.files import stamps
from feedline.io.files.sightings import Sightings
from feedline.io.files.versions import Versions


class FileSource(Node):
    reads_files = True
    _sightings: Sightings | None = None
    _versions: Versions | None = None

    def paths(self) -> list[str]:
        """Those of the files that are watched for changes."""
        raise NotImplementedError

    @property
    def sightings(self) -> Sightings:
        if self._sightings is None:
            self._sightings = Sightings(self.paths())
        return self._sightings

    def has_remote_files(self) -> bool:
        return bool(self.sightings.urls)

    def file_stamps(self, afresh: bool) -> list[stamps.Stamp]:
        if not self.has_remote_files():
            return super().file_stamps(afresh)
        seen = self.sightings.renewed() if afresh else self.sightings.current()
        return stamps.of_paths(self.paths(), seen)

    def note_versions(self, context: Context) -> bool:
        """For a pass that begins. Returns whether a local file differs from the last pass's."""
        earlier = self._versions
        # A file cache that is filling records the versions that the store has now.
        now = Versions(self.paths(), self.sightings.for_pass(is_watched()), earlier)
        self._versions = context.run.versions[self] = now
        return earlier is not None and now.differs_from(earlier)
