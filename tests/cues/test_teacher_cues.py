"""Background without masks, framing, tone and marks."""

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

import skindeep
from skindeep.cues import CUES
from skindeep.cues.sight import Sight
from skindeep.cues.tone import swap_tones
from skindeep.learn.methods.cure import GENERAL
from skindeep.models.teacher import open_teacher
from tests.cues.scenes import SIDE, Reads, ToyTeacher, audit, scenes

NEW = ("background", "framing", "tone", "mark")


def sight_of(images, labels):
    return Sight(open_teacher(ToyTeacher(), (SIDE, SIDE), torch.device("cpu"), "fp32"), images, labels.numpy())


@pytest.mark.parametrize("cue", NEW)
def test_the_cue_that_a_model_reads_is_flagged_in_the_audit_and_in_its_scan(cue, tmp_path):
    result = audit(Reads(cue), *scenes(cue)[:2], out=tmp_path)
    found = result.to_dict()
    assert found["clean"]["accuracy"] == 1
    assert found["reliance"][cue]["flagged"] and found["reliance"][cue]["pull"] > 0.7
    assert found["scan"]["cues"][cue]["flagged"]
    assert not found["reliance"]["framing" if cue != "framing" else "mark"]["flagged"]
    assert "Objects that the teacher found" in (tmp_path / "report.html").read_text()


def test_without_a_teacher_what_needs_it_is_not_tested_and_fails_its_rule():
    result = audit(Reads("mark"), *scenes("mark", 40)[:2], teacher="none", require="reliance.mark.flagged<=0")
    found = result.to_dict()
    assert [found["reliance"][cue]["status"] for cue in ("background", "framing", "mark")] == ["not tested"] * 3
    assert found["reliance"]["tone"]["images"] and found["slices"] is None and not result.passed
    assert "a small mark, the background, the framing and slices, since the teacher is turned off" in str(result)


def test_a_scan_finds_a_mark_and_that_it_stops_working_elsewhere(tmp_path):
    marked, plain = (TensorDataset(*scenes(cue, 60, seed)[:2]) for seed, cue in enumerate(("mark", None)))
    found = skindeep.scan(marked, shifts={"plain": plain}, teacher=ToyTeacher(), out=tmp_path).to_dict()
    assert found["cues"]["mark"]["flagged"] and found["sets"]["plain"]["cues"]["mark"]["works"] is False


def test_without_objects_tone_is_never_clear_where_a_teacher_could_find_them():
    images, labels, _ = scenes("framing", 120)
    audited = audit(Reads("framing"), images, labels, teacher="none", keep="patch,border,color,texture").to_dict()
    assert audited["shortcuts"]["flagged"] is None and "needs a teacher" in audited["shortcuts"]["needs"]
    found = audited["reliance"]["tone"]
    assert found["interval"][1] < found["threshold"] + 0.05 and "needs a teacher or masks" in found["needs"]
    assert [one["flagged"] for one in (found, *found["per_class"].values())] == [None] * 3


@pytest.mark.parametrize(("rare", "status"), [(8, "flagged"), (3, "not tested")])
def test_a_rare_class_is_searched_for_its_mark_or_else_keeps_the_cue_from_being_clear(rare, status, monkeypatch):
    for module in ("mark", "sight"):
        monkeypatch.setattr(f"skindeep.cues.{module}.FITTED_ON", 24)
    (common, labels, _), (marked, kinds, _) = scenes("background", 120), scenes("mark", 2 * rare, seed=1)

    class Both(torch.nn.Module):
        def forward(self, images):
            return torch.cat([Reads("background")(images), 50 * Reads("mark")(images)[:, 1:]], 1)

    images, labels = torch.cat([common, marked[kinds == 1]]), torch.cat([labels, torch.full([rare], 2)])
    mark = audit(Both(), images, labels, classes=["a", "b", "c"]).to_dict()["reliance"]["mark"]
    assert mark["per_class"]["2"]["status"] == status and mark["flagged"] is not False


@pytest.mark.hub
def test_a_default_audit_with_the_real_teacher_finds_a_mark_that_moves(monkeypatch):
    monkeypatch.delenv("SKINDEEP_TEACHER")
    images, labels, _ = scenes("mark", 64)
    found = skindeep.audit(Reads("mark"), TensorDataset(images, labels), classes=["a", "b"]).to_dict()
    assert "dinov2" in found["teacher"]["name"] and found["teacher"]["finds_objects"]
    assert found["reliance"]["mark"]["flagged"] and found["shortcuts"]["flagged"] >= 1
    assert found["reliance"]["framing"]["images"] and found["slices"] == []


@pytest.mark.parametrize("has_object", [False, True])
def test_in_pictures_with_no_one_object_the_finding_says_so_and_still_fails_the_gate(has_object):
    images, labels, masks = scenes("background", 80)
    images = images if has_object else torch.where(masks, images[..., :1, :1], images)
    scanned = skindeep.scan(TensorDataset(images, labels), teacher=ToyTeacher())
    audited = audit(Reads("background"), images, labels, require="shortcuts.flagged<=0")
    assert scanned.to_dict()["cues"]["border"]["flagged"] and audited.to_dict()["reliance"]["background"]["flagged"]
    assert ["no one object" in str(result) for result in (scanned, audited)] == [not has_object] * 2
    assert ["offers a shortcut" in str(scanned), "crop" in str(scanned)] == [has_object] * 2
    assert ("leans on the background" in str(audited)) == has_object and not audited.passed


def test_found_masks_match_the_objects():
    images, labels, masks = scenes(count=40)
    found = sight_of(images, labels).objects(images)
    assert (found & masks).sum() / (found | masks).sum() > 0.75


def test_the_cure_of_marks_hands_them_on_whole():
    images, labels, _ = scenes("mark", 40)
    masks = (images[:, :2].amin(1, keepdim=True) > 0.9) | (labels == 0).view(-1, 1, 1, 1)
    both = torch.cat([images, masks], 1)
    cured = CUES["mark"].cure.apply(both, both.roll(1, 0), None)
    assert (Reads("mark")(cured).argmax(1) == labels.roll(1)).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_tones_are_matched_as_by_sorting(channels):
    random = np.random.default_rng(0)
    image, donor = (random.integers(256, size=(channels, 64, 64)) ** power / 255**power for power in (1, 3))
    own, given = np.zeros((2, 1, 64, 64), bool)
    own[:, :32], given[:, :, 32:] = True, True
    pair, masks = (torch.tensor(x[None]).float() for x in (image, donor)), (torch.tensor(x[None]) for x in (own, given))
    swapped = swap_tones(*pair, *masks, with_colors=True)[0].numpy()
    for channel in range(channels):
        for ours, theirs in ((own[0], given[0]), (~own[0], ~given[0])):
            expected = np.sort(donor[channel][theirs])[image[channel][ours].argsort().argsort()]
            assert np.abs(swapped[channel][ours] - expected).mean() < 0.005


@pytest.mark.parametrize("whole", [False, True])
def test_tone_records_whether_the_surroundings_differ_too(whole):
    images, labels, _ = scenes("tone", 80)
    images = images * (0.7 + 0.3 * labels.view(-1, 1, 1, 1)) if whole else images
    assert audit(Reads("tone"), images, labels).to_dict()["reliance"]["tone"]["surroundings"] is whole


def test_the_cure_of_exposure_undoes_a_gamma():
    image = 0.2 + 0.8 * torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))  # 8 bits merge darker ones
    pair = torch.cat([image**0.6, image**1.5])
    torch.testing.assert_close(GENERAL["exposure"].apply(pair, None), pair.flip(0), atol=0.01, rtol=0)


def test_a_flat_area_stays_flat_under_the_tone_swap():
    swapped = swap_tones(torch.zeros(1, 1, 32, 32), torch.rand(1, 1, 32, 32))
    assert len(swapped.unique()) <= 2  # the middle, and the rest


def test_framing_moves_the_object_to_the_donors_place():
    own, given = torch.zeros(2, 1, 1, 40, 40)
    own[..., 4:14, 6:16], given[..., 22:32, 20:30] = 1, 1
    torch.testing.assert_close(CUES["framing"].swap.apply(own, given, own > 0, given > 0), given, atol=0.1, rtol=0)
