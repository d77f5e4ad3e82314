"""The `allocation` table."""

from airfed.common.scenario.sections.keys import Choice, Section, Whole, key


class Allocation(Section):
    """The RIS, power and sub-band optimizer."""

    solver: Choice[str] = key("fast", "fast, or the baselines random-ris and no-ris.")
    phase_bits: Whole = key(0, "Resolution of the RIS phases; 0 for continuous.", ge=0, le=8)
    coverage: bool | None = key(
        None, "Serve every user. On unless the users' data are identically distributed."
    )
