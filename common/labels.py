"""Results' and keys' names in words, for reports and figures."""

UNITS = {"db": "dB", "dbm": "dBm", "s": "s", "j": "J", "w": "W", "hz": "Hz", "m": "m"}
CAPITALS = {"adce", "ber", "csi", "lmmse", "ls", "mmse", "nmse", "nomp", "ris", "rmse", "snr"}


def label(name: str) -> str:
    """`validation_nmse_db` as "Validation NMSE, dB"."""
    words = name.replace("cramer_rao", "Cramér-Rao bound").replace(".", "_").split("_")
    unit = f", {UNITS[words.pop()]}" if len(words) > 1 and words[-1] in UNITS else ""
    text = " ".join(word.upper() if word in CAPITALS else word for word in words)
    return text[:1].upper() + text[1:] + unit
