"""Groups that are inferred from a slice, against the trait that was planted."""

import numpy as np
import pytest

from skindeep.measure.inferred_groups import inferred_group


def planted(seed, shares):
    """Each class has the trait in its share of the images, and the slice's resemblance is a noisy sign of it."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(shares)), 600)
    has_trait = rng.random(len(classes)) < np.array(shares)[classes]
    features = rng.normal(size=(len(classes), 46))
    features[:, :10] += 3 * rng.normal(size=(len(shares), 10))[classes]  # the real evidence
    features[:, 10:20] += 2 * has_trait[:, None]
    return features, classes, has_trait, has_trait - 0.5 + rng.normal(0, 0.35, len(classes))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shares", [(0.05, 0.95), (0.05, 0.95, 0.95)])
def test_a_slice_of_one_class_reveals_the_rare_images_of_every_class(seed, shares):
    features, classes, has_trait, resemblance = planted(seed, shares)
    found, is_rare = inferred_group(features, classes, {0: resemblance}), has_trait == (classes == 0)
    assert has_trait[(classes == 0) & (resemblance > 0)].mean() < 0.5
    assert is_rare[found].mean() > 0.9
    assert all(found[is_rare & (classes == label)].mean() > 0.8 for label in range(len(shares)))


@pytest.mark.parametrize("shares", [(0.1,), (0.1, 0), (0.1, 0.12)])
def test_a_trait_that_says_nothing_of_the_class_gives_the_images_like_the_slice(shares):
    features, classes, _, resemblance = planted(0, shares)
    found = inferred_group(features, classes, {0: resemblance})
    assert (found == (classes == 0) & (resemblance > 0)).all()
