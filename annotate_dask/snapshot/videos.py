"""Which of a collection's rows are frames of one video, of which a search lists only the best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Videos:
    """The frames among a collection's rows, given which rows are the first of their file."""

    def __init__(self, starts_file: NDArray[np.bool_]) -> None:
        #: The number of files, in which a video counts once.
        self.n_files = int(starts_file.sum())
        self._rows = np.flatnonzero(~starts_file | ~np.append(starts_file, True)[1:])
        self._video = starts_file[self._rows].cumsum()

    def lesser_frames(self, *costs: NDArray[np.generic]) -> NDArray[np.intp]:
        """Return the rows of all frames but the best of each video.

        Each of the `costs` has a value for every row. The best frame has the lowest first cost, and
        the later costs break ties. Without any, the video's most typical frame is the best.
        """
        keys: Sequence[NDArray[np.generic]] = [own[self._rows] for own in reversed(costs)]
        ranked = self._rows[np.lexsort([*keys, self._video])]
        return ranked[np.diff(self._video, prepend=0) == 0]

    def with_other_frames(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Extend a mask of rows to all frames of each video of which it has any."""
        whole = chosen.copy()
        whole[self._rows] = np.isin(self._video, self._video[chosen[self._rows]])
        return whole
