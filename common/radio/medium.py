"""The simulated medium: the one place that holds the true uplink channels."""

import math
from collections.abc import Sequence

import numpy as np

from airfed.common.arrays import Arrays, Complex, Index, Real, complex_normal
from airfed.common.errors import BadInput
from airfed.common.link import LinkState
from airfed.common.memory import require_memory
from airfed.common.radio.antennas import LinearArray
from airfed.common.radio.channels import UplinkChannels
from airfed.common.radio.csi import estimate_csi
from airfed.common.radio.file import read_uplink
from airfed.common.radio.geometry import RicianLink, cell_links, place_devices
from airfed.common.scenario.sections.radio import Radio
from airfed.common.seeding import stream
from airfed.common.units import from_db

MAX_COEFFICIENTS = 3 * 10**8
BYTES_A_COEFFICIENT = 100
"""The measured peak while channels fade and are allocated: six copies in double precision."""


class Medium:
    """A simulated cell or a file's channels, which hold for a block of rounds at a time.

    The scattered parts are Gauss-Markov processes: the same Rician law in every block, with
    `radio.correlation` between neighbouring blocks. A file's time steps repeat in a cycle.
    """

    def __init__(
        self, radio: Radio, devices: int, seed: int, receiver: LinearArray | None = None
    ) -> None:
        self._radio, self._seed = radio, seed
        self._receiver = receiver or LinearArray.ideal(radio.antennas)
        self.positions_m: Real | None = None
        if radio.file:
            steps = [_links(channels) for channels in read_uplink(radio.file, radio)]
            shapes = [link.shape for link in steps[0]]
            _check_size(shapes, radio)
            self._steps = [[_from_file(link, radio) for link in step] for step in steps]
        else:
            bands, antennas, elements = radio.bands, self._receiver.size, radio.elements
            shapes = [(devices, bands, antennas), (devices, bands, elements)]
            shapes.append((bands, antennas, elements))
            _check_size(shapes, radio)
            self.positions_m = place_devices(devices, radio.setting, seed)
            self._steps = [cell_links(self.positions_m, self._receiver, elements)]
        scatters = radio.file is None or radio.file_rician_db is not None
        self._fades = scatters and radio.correlation < 1
        self._passing = np.ones((devices, 1, 1))
        self._passing[list(radio.blocked)] = from_db(-radio.blockage_db / 2)
        rng = stream(seed, "fading")
        self._scattering = [complex_normal(rng, shape) for shape in shapes]
        self._enter(0)

    def advance(self, round_: int) -> bool:
        """Move on to a round, and tell whether its channels are new."""
        block, kept = (round_ - 1) // self._radio.block_rounds, self._radio.correlation
        if block == self._block or not (self._fades or len(self._steps) > 1):
            return round_ == 1
        if self._fades:
            rng = stream(self._seed, "fading", 0, block)
            self._scattering = [
                kept * old + math.sqrt(1 - kept**2) * complex_normal(rng, old.shape)
                for old in self._scattering
            ]
        self._enter(block)
        return True

    def estimate(self) -> UplinkChannels:
        """The channels as the base station knows them."""
        return self._csi.channels

    @property
    def pilot_airtime_s(self) -> float:
        """Of each new estimate."""
        return self._csi.airtime_s

    def links(
        self, devices: Index, bands: Index, power_w: Real, reflection: Complex, beam: Complex
    ) -> list[LinkState]:
        """Each transmission after the receive `beam`; if that is empty, after its matched filter.

        With the estimate e of the channel h, the matched gain is sqrt(p) e^H h / (sigma |e|).
        """
        setting = np.append(reflection, 1)
        true, known = (c.pairs(devices, bands) @ setting for c in (self._true, self.estimate()))
        if len(beam):
            true, known = true @ beam.conj()[:, None], known @ beam.conj()[:, None]
        length = np.linalg.norm(known, axis=-1)
        drive = np.sqrt(power_w / self._radio.noise_w)
        gains = drive * np.vecdot(known, true) / np.where(length > 0, length, 1)
        return list(map(LinkState, *np.array([gains.real, gains.imag, drive * length]).tolist()))

    def state(self) -> Arrays:
        fading = self._scattering if self._fades else []
        return {"block": np.array(self._block)} | {str(i): part for i, part in enumerate(fading)}

    def restore(self, state: Arrays) -> None:
        self._scattering = [state.get(str(i), part) for i, part in enumerate(self._scattering)]
        self._enter(state["block"].item())

    def _enter(self, block: int) -> None:
        links, distort = self._steps[block % len(self._steps)], self._receiver.distort
        direct, device_ris, ris_bs = map(RicianLink.realize, links, self._scattering)
        self._block, self._true = (
            block,
            UplinkChannels(
                distort(direct) * self._passing, device_ris * self._passing, distort(ris_bs.mT).mT
            ),
        )
        self._csi = estimate_csi(self._true, self._radio, stream(self._seed, "csi", 0, block))


def _links(channels: UplinkChannels) -> list[Complex]:
    return [channels.direct, channels.device_ris, channels.ris_bs]


def _from_file(link: Complex, radio: Radio) -> RicianLink:
    if radio.file_rician_db is None:
        return RicianLink(link, np.zeros(()))
    return RicianLink.around(link, radio.file_rician_db)


def _check_size(shapes: Sequence[tuple[int, ...]], radio: Radio) -> None:
    """Imperfect knowledge is held as the whole cascade, beside the links."""
    cascade = (radio.csi != "perfect") * math.prod(shapes[0]) * shapes[1][-1]
    size = sum(map(math.prod, shapes)) + cascade
    what = (
        f"users, radio.bands, radio.antennas and radio.elements make {size:.1e} channel "
        f"coefficients{' with this radio.csi' * bool(cascade)}"
    )
    if size > MAX_COEFFICIENTS:
        raise BadInput(f"{what}; the limit is {MAX_COEFFICIENTS:.0e}.")
    require_memory(size * BYTES_A_COEFFICIENT, f"{what}. Simulating those", "Lower one of them.")
