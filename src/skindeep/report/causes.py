"""Why the model falls on a shift, in a sentence and rows of pictures."""

from skindeep.causes import TRAITS, Cause, Explanation
from skindeep.core.estimate import Estimate
from skindeep.display.blocks import Card, Picture
from skindeep.display.wording import listing, number, span
from skindeep.report.first_screen import Highlight

_ROWS = {"clean": "Yours", "site": "The site's", "corrected": "The site's, corrected"}
_DEEPER = "The difference lies deeper than the surface, or in detail that the site's images have lost."


def why(found: Explanation) -> Highlight:
    """Where no cause was sought, it has only the pictures."""
    cards = [
        Card([Picture(file, caption) for file in files], caption)
        for row, caption in _ROWS.items()
        if (files := found.pictures.get(row))
    ]
    first, *others = _sentences(found)
    return Highlight(first, " ".join(others), cards, is_stacked=True)


def _sentences(found: Explanation) -> list[str]:
    if found.fall is None:
        return [""]
    if doubtful := found.possible_cause:
        gain = f"{_points(doubtful.recovered)} points (95% interval {span(doubtful.recovered.interval, decimals=0)})"
        return [f"{_told(doubtful)} may win back {gain}, but the images are too few to tell."]
    if found.explained is None and (found.fall.low or 0) < (found.fall.value or 0) / 2:
        return ["No cause was found, but the images are too few to rule one out."]
    if found.explained is None:
        return [_DEEPER, f"Undoing the site's {listing(sorted(TRAITS), word='or')} wins nothing back."]
    first, *others = sorted(found.causes, key=lambda cause: len(cause.after))
    sentences = [f"{_told(first)} wins back {_share(first.recovered, found.fall)}."]
    sentences += [f"{_told(one)} wins back {_points(one.recovered)}{' more' * bool(one.after)}." for one in others]
    if others:
        sentences.append(f"Together they win back {_share(found.explained, found.fall)}.")
    if (found.explained.high or 0) < (found.fall.value or 0) / 2:
        sentences.append("The rest lies deeper than the surface, or in detail that the site's images have lost.")
    return sentences


def _told(cause: Cause) -> str:
    return f"{cause.description} {TRAITS[cause.trait].action}"


def _points(figure: Estimate) -> str:
    return number(figure.value, decimals=0)


def _share(gain: Estimate, fall: Estimate) -> str:
    is_all = round(100 * (gain.value or 0)) >= round(100 * (fall.value or 0))
    return f"all {_points(fall)} points" if is_all else f"{_points(gain)} of the {_points(fall)} points"
