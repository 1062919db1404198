"""Seeds and names that are the same in every process."""

from hashlib import sha256


def digest(*parts: object) -> str:
    """A hash of the parts' text. Stored runs and models hold these, so it must never change."""
    # hash() salts strings per process; a resumed search needs the same values.
    return sha256("/".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    # Seven hex digits, because some libraries reject seeds of 2**31 and up.
    return int(digest(*parts)[:7], 16)
