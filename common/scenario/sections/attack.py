"""The `attack` table."""

from typing import Literal

from airfed.common.scenario.sections.keys import Choice, Number, Section, key


class Attack(Section):
    """Users who send false updates."""

    share: Number = key(
        0.0, "Of the users, who attack. They are spread evenly by number.", ge=0, le=1
    )
    kind: Choice[Literal["sign-flip", "noise"]] = key(
        "sign-flip", "sign-flip sends the update's opposite, and noise a random one of its size."
    )
    strength: Number = key(1.0, "The false update is multiplied by this.", ge=0, le=1e6)

    def attackers(self, users: int) -> list[int]:
        count = round(self.share * users)
        return [(2 * rank + 1) * users // (2 * count) for rank in range(count)]
