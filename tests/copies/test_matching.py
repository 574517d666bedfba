import itertools

import numpy as np
import pytest
from PIL import Image

from skindeep import InputError
from skindeep.copies import clusters, match, match_hashes, share_out, short_hashes, signature
from tests.copies.pictures import jpeg, part, scene


def signed(images):
    return list(map(signature, images))


def pairs(asked, known):
    nearest = match(asked, known).nearest
    return np.array([[row, found] for row, found in enumerate(nearest) if found >= 0])


def was_seen(signatures, hashes):
    return match_hashes(signatures, hashes).nearest >= 0


def assign(*arguments, **options):
    return share_out(*arguments, **options).parts


def frames(lengths, noise=3, shake=0):
    """The signatures of still videos, and the video of each frame."""
    random, videos = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    stills = [np.roll(scene(video, 64), random.integers(shake + 1), 0) for video in videos]
    noisy = (np.array(stills) + random.normal(0, noise, np.shape(stills))).clip(0, 255).astype(np.uint8)
    return signed(map(Image.fromarray, noisy)), videos


@pytest.fixture(scope="module")
def known():
    return signed(map(scene, range(300)))


CHANGES = {
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
    "halved": lambda image: image.resize((24, 24)),
    "stretched": lambda image: image.resize((901, 450)),
    "jpeg": lambda image: jpeg(image, 50),
    "all": lambda image: jpeg(image.transpose(Image.ROTATE_90).resize((70, 60)), 75),
}


@pytest.mark.parametrize("change", CHANGES)
def test_copies_are_traced_to_their_originals(known, change):
    copies = signed(CHANGES[change](scene(seed)) for seed in range(10))
    assert pairs(copies, known).tolist() == [[seed, seed] for seed in range(10)]
    assert was_seen(copies, short_hashes(known)).all()
    assert pairs(copies[:1], known[:1]).tolist() == [[0, 0]]


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).normal(120, 15, (16, 16, 3)).astype(np.uint8))


@pytest.mark.parametrize(
    "draw",
    [
        scene,
        noise,
        part,
        lambda seed: part(seed, 64, 1),
        lambda seed: part(seed, play=0),
        lambda seed: part(seed, play=5),
        lambda seed: Image.new("L", (8, 8), seed),
    ],
)
def test_distinct_images_are_no_copies(draw):
    signatures = signed(map(draw, range(80)))
    assert len(set(clusters(signatures).near)) == 80
    for count in (3, 20, 60):
        assert not len(pairs(signatures[60:], signatures[:count]))
        assert not was_seen(signatures[60:], short_hashes(signatures[:count])).any()


def test_a_copy_of_a_part_is_found_among_its_look_alikes():
    known = signed(part(seed, 256) for seed in range(30))
    copies = signed([part(4, 256).transpose(Image.ROTATE_90), part(7, 256).resize((200, 200)), jpeg(part(9, 256), 95)])
    assert pairs(copies, known).tolist() == [[0, 4], [1, 7], [2, 9]]
    assert was_seen(copies, short_hashes(known)).all()


def test_clusters_tell_exact_from_near_in_any_order(known):
    turned = [jpeg(scene(1).transpose(turn), 80) for turn in Image.Transpose]
    signatures = [*known[:40], *signed([scene(0).convert("RGBA"), *turned])]
    near, _, exact, *_ = clusters(signatures)
    assert (len(set(exact)), exact[40]) == (47, exact[0])
    assert (len(set(near)), near[40], set(near[41:])) == (40, near[0], {near[1]})
    order = np.random.default_rng(0).permutation(48)
    assert np.array_equal(clusters([signatures[row] for row in order])[:3:2], [near[order], exact[order]])


def test_many_copies_of_one_picture_are_one_cluster(known):
    near = clusters([*known, *known[:1] * 2000, *known[1:2] * 3]).near
    assert sorted(np.bincount(near))[-3:] == [1, 4, 2001]
    near = clusters([*known[:80], *signed(jpeg(scene(0), quality) for quality in range(70, 100))]).near
    assert set(near[80:]) == {near[0]}


def test_a_small_set_in_which_every_picture_has_many_copies():
    changes = [lambda image: image, *CHANGES.values()]
    near = clusters(signed(jpeg(change(scene(seed)), 90) for seed in range(4) for change in changes)).near
    assert [len(set(each)) for each in near.reshape(4, 12)] == [1] * 4
    assert len(set(near)) == 4


def test_equal_pixels_are_told_from_look_alikes_and_from_a_crowd(known):
    asked = signed([scene(0), scene(1).transpose(Image.ROTATE_90), scene(999)])
    for found in (match(asked, known), match_hashes(asked, short_hashes(known))):
        assert (found.equal.tolist(), found.alike.tolist()) == ([True, False, False], [False, True, False])
        assert not found.crowded.any()
    parts = signed(map(part, range(40)))
    found = match(parts[29:], parts[:30])
    assert (found.equal.sum(), found.alike.sum(), found.crowded.sum()) == (1, 0, 10)


@pytest.mark.parametrize(
    ("lengths", "options"),
    [([40] * 10, {}), ([30] * 6, {"noise": 8}), ([60] * 6, {"shake": 1}), ([60, *[1] * 60], {})],
)
def test_the_frames_of_a_still_video_stay_together(lengths, options):
    signatures, videos = frames(lengths, **options)
    found = share_out(signatures, [0.8, 0.1, 0.1], videos % 2)
    assert len(set(zip(videos, found.parts, strict=True))) == len(lengths)
    assert len(set(zip(videos % 2, found.parts, strict=True))) == 6 and not found.warning("")
    assert not match(
        [signatures[n] for n in np.flatnonzero(found.parts)], np.array(signatures, object)[found.parts == 0]
    ).alike.any()


def test_frames_that_were_split_at_random_are_found():
    signatures, _ = frames([30] * 6)
    assert match(signatures[::2], signatures[1::2]).alike.all()
    assert match_hashes(signatures[::2], short_hashes(signatures[1::2])).alike.all()


@pytest.mark.parametrize("lengths", [[100], [30] * 4, [10] * 12])
def test_a_camera_for_each_class_is_taken_for_distinct_and_says_so(lengths):
    signatures, cameras = frames(lengths)
    found = share_out(signatures, [0.8, 0.1, 0.1], cameras)
    assert np.bincount(found.parts) / len(cameras) == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
    assert f"{len(cameras)} images of DATA look alike" in found.warning("DATA")


def test_the_copies_of_a_rare_class_stay_in_training(known):
    copies = signed(jpeg(scene(999).transpose(turn), 70) for turn in Image.Transpose)
    assert not assign([*copies, *known], [0.8, 0.1, 0.1], [0] * 7 + [1] * 300)[:7].any()


def test_hashes_are_short_and_keep_neither_order_nor_layout(known):
    hashes = short_hashes(known[:20], short_hashes(known[10:30]))
    assert hashes.shape == (30, 64)
    assert np.array_equal(hashes, short_hashes(known[29::-1]))
    mirrored = short_hashes(signed([scene(0).transpose(Image.FLIP_LEFT_RIGHT)]))
    assert np.array_equal(mirrored[0, 8:44], short_hashes(known[:1])[0, 8:44])
    assert not was_seen(known, None).any()
    with pytest.raises(InputError, match="damaged"):
        was_seen(known, hashes[:, :8])


def test_a_stored_hash_still_finds_its_image():
    """Runs keep their hashes, so later releases must compute the same ones."""
    stored = np.frombuffer(
        bytes.fromhex(
            "7a27338317b0d6395e5e5e500a0a02b6b6080728090903020908abab08070441"
            "411408071403030f0feb0401a6b011475e9e3c5873ef6e45bc4e6d9a7f78139f"
        ),
        np.uint8,
    )
    ours = short_hashes(signed([part(1)]))[0]
    assert np.array_equal(ours[:12], stored[:12])
    assert np.abs(ours[12:44].view(np.int8) - stored[12:44].view(np.int8).astype(int)).max() <= 1
    assert np.unpackbits(ours[44:] ^ stored[44:]).sum() <= 2


def test_each_class_and_group_gets_its_share_whatever_the_order(known):
    random = np.random.default_rng(0)
    labels, sites = random.choice(list("abc"), 300, p=[0.6, 0.3, 0.1]), random.choice(list("xy"), 300)
    parts = assign(known, [0.6, 0.2, 0.2], labels, groups=[sites])
    for rows in [labels == label for label in "abc"] + [(labels == "b") & (sites == site) for site in "xy"]:
        assert np.bincount(parts[rows]) == pytest.approx(rows.sum() * np.array([0.6, 0.2, 0.2]), abs=2)
    order = random.permutation(300)
    shuffled = assign([known[row] for row in order], [0.6, 0.2, 0.2], labels[order], groups=[sites[order]])
    assert np.array_equal(shuffled, parts[order])
    assert not np.array_equal(assign(known, [0.6, 0.2, 0.2], labels, groups=[sites], seed=1), parts)


@pytest.mark.parametrize("seed", range(5))
def test_subjects_stay_whole_and_a_rare_class_reaches_every_part(known, seed):
    subjects = np.random.default_rng(seed).zipf(1.2, 300) % 70
    rare = np.unique(subjects)[-3:]
    labels = np.where(np.isin(subjects, rare), 2, subjects % 2)
    labels[subjects == np.unique(subjects)[-4]] = 3
    parts = assign(known, [0.8, 0.1, 0.1], labels, subjects=subjects, seed=seed)
    assert len(set(zip(subjects, parts, strict=True))) == len(set(subjects))
    assert (set(parts[labels == 2]), set(parts[labels == 3])) == ({0, 1, 2}, {0})
    assert np.bincount(parts) / 300 == pytest.approx([0.8, 0.1, 0.1], abs=0.04)


@pytest.mark.parametrize("seed", range(20))
def test_as_many_classes_reach_each_part_as_in_the_best_of_all_splits(known, seed):
    holds = np.random.default_rng(seed).random((7, 8)) < 0.45
    subjects, labels = np.nonzero(holds)
    wanted = (holds.sum(0) >= 3)[:, None] | (holds.any(0)[:, None] & (np.arange(3) == 0))
    every_split = np.eye(3)[list(itertools.product(range(3), repeat=7))]
    lacking = (holds.T @ every_split == 0) & wanted
    ours = np.zeros((8, 3), bool)
    ours[labels, assign(known[: len(labels)], [0.8, 0.1, 0.1], labels, subjects=subjects)] = True
    assert ours[labels, 0].all()
    assert (wanted & ~ours).sum() == lacking[~lacking[..., 0].any(1)].sum((1, 2)).min()
