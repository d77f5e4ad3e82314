"""The `allocation` table."""

from airfed.common.scenario.sections.keys import Choice, Number, Section, Whole, key


class Allocation(Section):
    """The RIS, power and sub-band optimizer."""

    solver: Choice[str] = key(
        "fast",
        "fast, paper, or a baseline: random-ris, no-ris, ofdma, aircomp-sca, aircomp-dc or "
        "aircomp-dc-no-ris.",
    )
    phase_bits: Whole = key(0, "Resolution of the RIS phases; 0 for continuous.", ge=0, le=8)
    gamma: Number = key(
        10.0,
        "For aircomp-dc: the largest noise over signal of a sender, were all the power its own.",
        ge=1e-12,
        le=1e12,
    )
    scheduler: Choice[str] = key(
        "auto", "Who is worth hearing: coverage, paper or turns; auto goes by the data."
    )
    coverage: bool | None = key(
        None, "Serve every user. On unless the users' data are identically distributed."
    )
