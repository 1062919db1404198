"""When a photograph was taken, by its EXIF tag or by its name."""

import os
import re
from datetime import UTC, datetime

_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_:.]?([01]\d)[-_:.]?([0-3]\d)(?:[-_ T]| at )?"
    r"([0-2]\d)[-_:.h]?([0-5]\d)[-_:.m]?([0-5]\d)"
)
_UNIX_MILLISECONDS = re.compile(r"(?:img_?)?(1[3-9]\d{8})\d{3}\.", re.IGNORECASE)
# These programs name a file for the moment at which it was sent or saved.
_NAMED_WHEN_COPIED = re.compile(
    r"whatsapp|signal|telegram|screen ?shot|received|download|export|scan", re.IGNORECASE
)


def _seconds(text: str) -> float | None:
    try:
        found = _DATE_AND_TIME.search(text)
        moment = found and datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*found.groups()))
    except ValueError:
        return None
    return moment.replace(tzinfo=UTC).timestamp() if moment else None


def capture_time(exif_time: str, path: str) -> float | None:
    """In seconds. A file's own dates are never used, since copying sets them."""
    name = os.path.basename(path)
    if (tagged := _seconds(exif_time)) or _NAMED_WHEN_COPIED.match(name):
        return tagged
    return float(found[1]) if (found := _UNIX_MILLISECONDS.match(name)) else _seconds(name)
