from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skindeep import InputError
from skindeep.core.specs import MAX_CONFIG_BYTES, build, numbers, parse_spec, read_toml


@dataclass
class Blur:
    width: float = 1.0
    passes: int | None = None
    wrap: bool = False
    sizes: tuple[int, ...] = ()
    kind: Literal["box", "gauss"] = "box"


def parse(spec):
    return parse_spec(spec, {"blur": Blur}, "probe")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("blur", Blur()),
        (" blur : width = 2 , wrap=TRUE", Blur(2.0, wrap=True)),
        ("blur:width=11/32,passes=3", Blur(0.34375, 3)),
        ("blur:width=1e-2,sizes=1-3-5,kind=gauss", Blur(0.01, sizes=(1, 3, 5), kind="gauss")),
    ],
)
def test_a_spec_becomes_typed_values(spec, expected):
    assert parse(spec) == expected


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers())
def test_numbers_come_through_exactly(width, passes):
    assert parse(f"blur:width={width},passes={passes}") == Blur(width, passes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("blurr", "Did you mean 'blur'"),
        ("blur:widht=1", "Did you mean 'width'"),
        ("blur:kind=gaus", "Did you mean 'gauss'"),
        ("blur:width", "NAME=VALUE"),
        ("blur:width=1,width=2", "twice"),
        ("blur:width=nan", "a number"),
        ("blur:width=1/0", "a number"),
        ("blur:passes=1.5", "a whole number"),
        ("blur:wrap=1", "true or false"),
        ("blur:sizes=1-x", "a whole number"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, message):
    with pytest.raises(InputError, match=message):
        parse(spec)


def test_numpy_numbers_become_pythons():
    blur = build(Blur, {"width": np.float32(0.5), "passes": np.int64(2)}, "a test")
    assert (type(blur.width), type(blur.passes), blur) == (float, int, Blur(0.5, 2))


@pytest.mark.parametrize("values", [{"passes": True}, {"passes": 2.5}, {"wrap": 1}, {"width": [1]}, {"width": 10**400}])
def test_a_value_of_another_type_is_not_coerced(values):
    with pytest.raises(InputError, match="Expected"):
        build(Blur, values, "a test")


@pytest.mark.parametrize("text", ["0-4", "0..4", "0:4", "0, 4"])
def test_outside_a_spec_text_is_no_list(text):
    with pytest.raises(InputError, match="List each number"):
        build(Blur, {"sizes": text}, "a test")


@pytest.mark.parametrize("value", ["0.5, 1", [0.5, 1], np.array([0.5, 1]), torch.tensor([0.5, 1]).view(2, 1, 1)])
def test_numbers_come_in_many_containers(value):
    assert numbers(value, "mean") == (0.5, 1.0)


@pytest.mark.parametrize("value", [True, [0.5, False], np.array([True]), {"red": 1}, "0.1-0.2"])
def test_what_is_no_number_is_not_read_as_one(value):
    with pytest.raises(InputError, match="Expected a number for mean"):
        numbers(value, "mean")


def test_toml_as_windows_saves_it(tmp_path):
    (path := tmp_path / "a.toml").write_bytes('name = "é"\r\nlr = 0.1\r\n'.encode("utf-8-sig"))
    assert read_toml(path) == {"name": "é", "lr": 0.1}


@pytest.mark.parametrize(
    ("content", "message"),
    [("lr = 1".encode("utf-16"), "UTF-8"), (b"lr: 1", "not valid TOML"), (b"#" * (MAX_CONFIG_BYTES + 1), "limit")],
    ids=["utf-16", "yaml", "huge"],
)
def test_an_unreadable_config_names_the_cause(tmp_path, content, message):
    (path := tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_toml(path)
