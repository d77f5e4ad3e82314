"""The `images` table."""

from pathlib import Path

from airfed.common.scenario.sections.keys import Number, Section, key


class Images(Section):
    """For the fashion task: the Fashion-MNIST data, and how users share them."""

    folder: Path | None = key(None, "Holds the four idx files; else Debian's, else a download.")
    dirichlet: Number | None = key(
        None, "Share each class by a Dirichlet draw of this concentration, not evenly.", gt=0
    )
