"""Tiny models with random weights, saved as the hubs store them."""

import timm
import torch
import transformers

from tests.data.pictures import CLASSES

TINY_VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16, "patch_size": 8}


def transformers_folder(folder, processor=None, head=True):
    torch.manual_seed(0)
    if head:
        config = transformers.ViTConfig(**TINY_VIT, intermediate_size=8, id2label=dict(enumerate(CLASSES)))
        transformers.ViTForImageClassification(config).save_pretrained(folder)
    else:
        transformers.Dinov2Model(transformers.Dinov2Config(**TINY_VIT)).save_pretrained(folder)
    (processor or transformers.ViTImageProcessor(size={"height": 16, "width": 16})).save_pretrained(folder)
    return f"hf:{folder}"


def timm_folder(folder, name="test_resnet", classes=CLASSES, card=None, **arguments):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=len(classes), **arguments)
    model.pretrained_cfg |= {"input_size": (3, 32, 32), "fixed_input_size": False} | (card or {})
    timm.models.save_for_hf(model, folder, {"label_names": classes}, arguments, safe_serialization=True)
    return f"timm:local-dir:{folder}"
