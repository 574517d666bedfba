"""Our transforms as MONAI dictionary transforms."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import convert_to_dst_type, convert_to_tensor, ensure_tuple
from torchvision import tv_tensors

from skindeep.transforms.image_transform import ImageTransform, Keys


class MonaiAdapter(RandomizableTransform, MapTransform):
    """MONAI puts the channels first and has no batch, so four axes are a volume."""

    def __init__(self, transform: ImageTransform, keys: Keys, mask_keys: Keys, allow_missing_keys: bool) -> None:
        self.mask_keys = ensure_tuple(mask_keys)
        MapTransform.__init__(self, (*ensure_tuple(keys), *self.mask_keys), allow_missing_keys)
        RandomizableTransform.__init__(self, transform.p)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sample, keys = dict(data), list(self.key_iterator(data))
        self.randomize(None)
        if not self._do_transform or set(keys) <= set(self.mask_keys):
            return sample
        transform = self.transform.seeded(int(self.R.randint(1 << 31)))
        # Other arrays go along, so that a warp refuses the masks that it was not told of.
        parts = {key: value for key, value in sample.items() if getattr(value, "ndim", 0) > 2}
        for key in keys:
            kind = tv_tensors.Mask if key in self.mask_keys else tv_tensors.Image
            parts[key] = convert_to_tensor(sample[key], track_meta=False).as_subclass(kind)
        if parts[keys[0]].ndim > 3:
            if not transform.takes_volumes:
                raise ValueError(f"{type(transform).__name__} takes no volumes. RandConv and GIN do.")
            transform.dims = 3
        changed = transform(parts)
        for key in keys:
            sample[key] = convert_to_dst_type(changed[key].as_subclass(torch.Tensor), sample[key])[0]
        return sample
