"""An uplink channel: `uplink.channel = "own_channel:RayleighChannel"`."""

import math

from airfed.common.link.channels import Channel, flip_bits


class RayleighChannel(Channel):
    """BPSK under Rayleigh fading that holds for one update, at the mean SNR `uplink.snr_db`."""

    def transmit(self, signal, state, rng):
        """Runs on each device. `rng` is seeded by the run, the user and the round."""
        snr = 10 ** (self.uplink.snr_db / 10) * rng.exponential()
        return flip_bits(signal, 0.5 * math.erfc(math.sqrt(snr)), rng)
