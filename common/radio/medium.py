"""The simulated medium: the one place that holds the true uplink channels."""

import math

import numpy as np

from airfed.common.arrays import Arrays, Complex, Index, Real, complex_normal
from airfed.common.errors import BadInput
from airfed.common.radio.channels import UplinkChannels
from airfed.common.radio.file import read_uplink
from airfed.common.radio.geometry import RicianLink, cell_links, place_devices
from airfed.common.scenario.sections.radio import Radio
from airfed.common.seeding import stream
from airfed.common.units import from_db, watts

MAX_COEFFICIENTS = 3 * 10**8


class Medium:
    """A simulated cell or a file's channels, moved on round by round.

    The scattered parts are Gauss-Markov processes: the same Rician law in every round, with
    `radio.correlation` between neighbouring rounds. A file's time steps repeat in a cycle.
    """

    def __init__(self, radio: Radio, devices: int, seed: int) -> None:
        self._radio, self._seed = radio, seed
        self.positions_m: Real | None = None
        if radio.file:
            steps = [_links(channels) for channels in read_uplink(radio.file)]
            shapes = [link.shape for link in steps[0]]
            self._steps = [[_from_file(link, radio) for link in step] for step in steps]
        else:
            bands, antennas, elements = radio.bands, radio.antennas, radio.elements
            shapes = [(devices, bands, antennas), (devices, bands, elements)]
            shapes.append((bands, antennas, elements))
            if (size := sum(map(math.prod, shapes))) > MAX_COEFFICIENTS:
                raise BadInput(
                    f"users, radio.bands, radio.antennas and radio.elements make {size:.1e} "
                    f"channel coefficients; the limit is {MAX_COEFFICIENTS:.0e}."
                )
            self.positions_m = place_devices(devices, radio.setting, stream(seed, "positions"))
            self._steps = [cell_links(self.positions_m, antennas, elements)]
        scatters = radio.file is None or radio.file_rician_db is not None
        self._fades = scatters and radio.correlation < 1
        self._passing = np.ones((devices, 1, 1))
        self._passing[list(radio.blocked)] = from_db(-radio.blockage_db / 2)
        rng = stream(seed, "fading")
        self._scattering = [complex_normal(rng, shape) for shape in shapes]
        self._realize(1)

    @property
    def changes(self) -> bool:
        """Whether the channels differ from round to round."""
        return self._fades or len(self._steps) > 1

    def advance(self, round_: int) -> None:
        if self._fades:
            rng, kept = stream(self._seed, "fading", 0, round_), self._radio.correlation
            self._scattering = [
                kept * old + math.sqrt(1 - kept**2) * complex_normal(rng, old.shape)
                for old in self._scattering
            ]
        if self.changes:
            self._realize(round_)

    def estimate(self) -> UplinkChannels:
        """The channels as the base station knows them, which is exactly."""
        return self._channels

    def amplitudes(self, devices: Index, bands: Index, power_w: Real, reflection: Complex) -> Real:
        """Each transmission's signal over the noise deviation, after the matched receiver.

        With the estimate e of the channel h it is sqrt(p) Re(e^H h) / (sigma |e|).
        """
        setting = np.append(reflection, 1)
        true, known = (c.pairs(devices, bands) @ setting for c in (self._channels, self.estimate()))
        length = np.linalg.norm(known, axis=-1)
        matched = np.vecdot(known, true).real / np.where(length > 0, length, 1)
        amplitudes: Real = np.sqrt(power_w / watts(self._radio.noise_dbm)) * matched
        return amplitudes

    def state(self) -> Arrays:
        """The fading. `advance` comes next after a `restore`."""
        fading = self._scattering if self._fades else []
        return {str(link): part for link, part in enumerate(fading)}

    def restore(self, state: Arrays) -> None:
        for link, part in state.items():
            self._scattering[int(link)] = part

    def _realize(self, round_: int) -> None:
        links = self._steps[(round_ - 1) % len(self._steps)]
        direct, device_ris, ris_bs = map(RicianLink.realize, links, self._scattering)
        self._channels = UplinkChannels(direct * self._passing, device_ris * self._passing, ris_bs)


def _links(channels: UplinkChannels) -> list[Complex]:
    return [channels.direct, channels.device_ris, channels.ris_bs]


def _from_file(link: Complex, radio: Radio) -> RicianLink:
    if radio.file_rician_db is None:
        return RicianLink(link, np.zeros(()))
    return RicianLink.around(link, radio.file_rician_db)
