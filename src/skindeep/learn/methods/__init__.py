"""The registry of training methods."""

import re

from skindeep.core.specs import parse_spec
from skindeep.learn.methods.bandpass import BandPass
from skindeep.learn.methods.base import Method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.methods.gin import Gin
from skindeep.learn.methods.group_dro import GroupDro
from skindeep.learn.methods.gud import Gud
from skindeep.learn.methods.m_ada import MAda
from skindeep.learn.methods.par import Par
from skindeep.learn.methods.photometric import ColorJitter, GreyScale, MultiAug
from skindeep.learn.methods.plain import Balanced, Erm, HeadOnly
from skindeep.learn.methods.pro_randconv import ProRandConvMethod
from skindeep.learn.methods.randconv import RandConvMethod
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.methods.skindeep import Skindeep
from skindeep.learn.methods.trivialaugment import TrivialAugment

METHODS: dict[str, type[Method]] = {
    "erm": Erm,
    "randconv": RandConvMethod,
    "greyscale": GreyScale,
    "colorjitter": ColorJitter,
    "bandpass": BandPass,
    "multiaug": MultiAug,
    "trivialaugment": TrivialAugment,
    "par": Par,
    "gud": Gud,
    "m-ada": MAda,
    "pro-randconv": ProRandConvMethod,
    "gin": Gin,
    "skindeep": Skindeep,
    "cure": Cure,
    "balanced": Balanced,
    "group-dro": GroupDro,
    "head": HeadOnly,
}


def parse_method(spec: str) -> Recipe:
    # A `+` before a digit belongs to a number, as in 1e+1.
    return Recipe([parse_spec(part, METHODS, "method") for part in re.split(r"\+(?=\s*[A-Za-z])", spec)])
