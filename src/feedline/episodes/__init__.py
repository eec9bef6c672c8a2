"""Robot episodes, from RLDS or LeRobot folders, as steps that can be read in any order."""

from feedline.episodes.normalizing import Normalizer, statistics
from feedline.episodes.reading import steps

__all__ = ["Normalizer", "statistics", "steps"]
