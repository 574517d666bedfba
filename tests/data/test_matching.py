import pytest
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models import ResNet18_Weights

from skindeep import InputError
from skindeep.core.imagenet import synsets
from skindeep.data.matching import classes_of, match_labels
from tests.data.pictures import CLASSES, accuracy, audit, ink_finder, pictures, write_folder

IMAGENETS = {
    "timm": lambda: list(synsets().values()),
    "torchvision": lambda: ResNet18_Weights.DEFAULT.meta["categories"],
    "ids": lambda: list(synsets()),
}


def outputs(labels, classes, order=None, count=None):
    match = match_labels(labels, order, classes, count or len(classes), "data")
    return [match.outputs[label] for label in labels]


@given(st.permutations(["1", "10", "2", "Cat", "<b>", "=1+1", "a, b"]), st.data())
def test_any_subset_in_any_order_matches_by_name(classes, data):
    labels = data.draw(st.lists(st.sampled_from(classes), min_size=1))
    assert outputs(labels, classes, sorted(set(labels))) == [classes.index(label) for label in labels]


def test_a_missing_class_shifts_nothing_and_is_stated(tmp_path):
    result = audit(ink_finder(), write_folder(tmp_path, pictures()[:4] + pictures()[8:]), classes=CLASSES)
    assert result["clean"]["accuracy"] == 1
    assert (result["data"]["classes"], result["model"]["classes"], result["data"]["matched_by"]) == (2, 3, "name")


def test_numbered_folders_are_not_sorted(tmp_path):
    assert accuracy(ink_finder(), write_folder(tmp_path, pictures(classes=["1", "2", "10"])), classes=[1, 2, 10]) == 1


def test_spelling_is_forgiven_unless_it_tells_classes_apart():
    assert outputs(["Cat", "golden_retriever", "07"], ["7", "Golden Retriever", "cat"]) == [2, 1, 0]
    assert outputs(["a", "A"], ["A", "a"]) == [1, 0]


@pytest.mark.parametrize("source", IMAGENETS)
def test_imagenet_by_id_name_or_synonym(source):
    classes = IMAGENETS[source]()
    assert outputs(list(synsets()), classes) == list(range(1000))
    labels = ["n01440764-tench", "Carassius auratus", "English_springer", "church, church building", "n03126707"]
    assert outputs(labels, classes) == [0, 1, 217, 497, 517]
    for twin, wordnet_id in (("crane", "n02012849"), ("Crane", "n03126707"), ("maillot", "n03710721")):
        with pytest.raises(InputError, match=f"ambiguous.*{wordnet_id}"):
            outputs([twin], classes)
    listed = IMAGENETS["torchvision"]()
    assert outputs(listed, classes, listed) == list(range(1000))


def test_wordnet_ids_fit_a_nameless_model_with_a_thousand_outputs():
    assert outputs(["n15075141"], None, count=1000) == [999]


def test_an_unknown_name_shows_the_nearest():
    with pytest.raises(InputError, match="Nearest to 'dogs': 'dog'"):
        outputs(["cat", "dogs"], CLASSES)


@pytest.mark.parametrize("classes", [None, CLASSES])
def test_numbers_without_names_are_indices(classes):
    assert outputs([2, 0], classes, count=3) == outputs(["2", "0"], classes, count=3) == [2, 0]
    with pytest.raises(InputError, match="label 3, but the model has 3 outputs"):
        outputs([1, 2, 3], classes, count=3)


def test_integers_that_could_be_names_or_indices_are_refused():
    assert outputs([5, 3], ["3", "5"]) == [1, 0]
    assert outputs([0, 1], ["3", "5"]) == [0, 1]
    with pytest.raises(InputError, match="could number the model's outputs or name"):
        outputs([1, 2], ["1", "2", "10"])


def test_a_nameless_model_takes_a_numbering_only_from_data_that_states_a_whole_one():
    assert match_labels(["dog"], CLASSES, None, 3, "data")[:2] == ({"dog": 2}, "index")
    for labels, order in ((CLASSES, None), (["cat"], ["cat", "dog"]), (["10"], ["1", "10", "2"])):
        with pytest.raises(InputError, match="--classes"):
            outputs(labels, None, order, 3)


def test_classes_for_a_new_head():
    assert classes_of(["10", "b", "2", "a"], None) == ["2", "10", "a", "b"]
    assert classes_of([2, 0], None) == ["0", "1", "2"]
    assert classes_of(["dog", "owl"], CLASSES) == CLASSES


def test_sparse_numbers_are_names_and_match_again():
    assert classes_of([0, 1, 3], None) == ["0", "1", "2", "3"]
    classes = classes_of([999999, 1, 2], None)
    assert classes == ["1", "2", "999999"]
    assert outputs([999999, 1], classes) == [2, 0] and outputs([1, 2], classes) == [0, 1]


def test_a_background_class_shifts_imagenet_by_one():
    classes = ["background", *IMAGENETS["timm"]()]
    assert outputs(["n01440764", "goldfish", "n03126707"], classes) == [1, 2, 518]
    assert outputs(["n15075141"], None, count=1001) == [1000]
    listed = IMAGENETS["torchvision"]()
    assert outputs(listed, classes, listed) == list(range(1, 1001))
    with pytest.raises(InputError, match="ambiguous.*n02012849"):
        outputs(["crane"], classes)


def test_a_label_may_start_with_its_own_place_among_the_classes():
    assert (
        outputs(["0 none", "1_mild"], ["none", "mild"]) == outputs(["1. none", "2. mild"], ["none", "mild"]) == [0, 1]
    )
    with pytest.raises(InputError, match="does not know"):
        outputs(["0 mild"], ["none", "mild"])
