"""Reaching Hugging Face's hub without waiting long for it, and the revisions of the models that we choose ourselves."""

from collections.abc import Iterator
from contextlib import contextmanager

from skindeep.core.errors import InputError

# A publisher's later upload must not change a result.
REVISIONS = {
    "timm/vit_small_patch14_reg4_dinov2.lvd142m": "c04b5193082a8d5b0c4856c7937384a48136c5de",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}
PATIENCE = 5  # seconds


@contextmanager
def hub_or_cache() -> Iterator[None]:
    """Ask the hub once. If it does not answer, only the cache serves: its clients would retry each file for minutes."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE or (fault := _fault()) is None:
        yield
        return
    constants.HF_HUB_OFFLINE = True
    try:
        yield
    except InputError as error:
        raise InputError(
            f"Hugging Face's hub does not answer ({fault}), so only its cache was tried. {error}"
        ) from error
    finally:
        constants.HF_HUB_OFFLINE = False


def _fault() -> str | None:
    from huggingface_hub import constants, get_session

    try:
        status = get_session().head(constants.ENDPOINT, timeout=PATIENCE).status_code
    except Exception as error:  # its kinds depend on the version of the client
        return type(error).__name__
    return f"status {status}" if status in (408, 429, 502, 503, 504) else None
