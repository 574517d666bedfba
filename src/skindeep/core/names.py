"""When two spellings name the same class."""

import re
import unicodedata


def name_key(name: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    return str(int(key)) if re.fullmatch(r"[0-9]{1,18}", key) else key
