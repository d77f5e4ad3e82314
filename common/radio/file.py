"""Uplink channels from a user's file."""

from pathlib import Path

from airfed.common.errors import BadInput
from airfed.common.files import ArrayFile
from airfed.common.radio.channels import UplinkChannels


def read_uplink(path: Path) -> list[UplinkChannels]:
    """The file's channels, one for each step of its time axis.

    An array with one axis more than usual has time first. A four-axis `ris_bs` is read as
    (K, M, J, L) if its length is the number of devices, and as (time, M, J, L) otherwise.
    """
    file = ArrayFile(path)
    measured = "cascade" in file.arrays
    axes = {"direct": 3} | ({"cascade": 4} if measured else {"device_ris": 3, "ris_bs": 3})
    links = {name: file.channels(name, count) for name, count in axes.items()}
    timed = {name: len(link) for name, link in links.items() if link.ndim > axes[name]}
    try:
        if "ris_bs" in timed and links["ris_bs"].ndim == 4:
            _settle_ris_axis(timed, devices=links["direct"].shape[-3:][0])
        if len(lengths := set(timed.values()) or {1}) > 1 or 0 in lengths:
            raise BadInput(f"the arrays differ in the length of their time axis: {timed}.")
        build = UplinkChannels.from_cascade if measured else UplinkChannels
        steps = [
            build(*(link[step] if name in timed else link for name, link in links.items()))
            for step in range(lengths.pop())
        ]
        if not any(
            step.direct.any() or (step.device_ris.any() and step.ris_bs.any()) for step in steps
        ):
            raise BadInput("every channel is zero.")
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    return steps


def _settle_ris_axis(timed: dict[str, int], devices: int) -> None:
    if timed["ris_bs"] == devices:
        del timed["ris_bs"]
        if devices > 1 and devices in timed.values():
            raise BadInput(
                f"the first axis of ris_bs could be the {devices} devices or the {devices} time "
                "steps. Give it both, as (time, K, M, J, L)."
            )
