"""From a batch of pixels to its loss."""

import torch
from torch import Tensor, nn

from skindeep.core.errors import InputError
from skindeep.core.hardware import autocast, derive_seed, seeded
from skindeep.data.reader import to_float
from skindeep.learn.groups import Cells
from skindeep.learn.guidance import Guidance
from skindeep.learn.methods.base import Context, TrainingSize
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.ranks import Ranks
from skindeep.learn.settings import Settings
from skindeep.learn.store import Store
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.filter import Filter
from skindeep.models.classifier import Classifier
from skindeep.models.layers import listening
from skindeep.transforms import geometry
from skindeep.transforms.base import Draws
from skindeep.transforms.fourier import apply_mask


def parse_filters(specs: tuple[str, ...]) -> list[Filter | None]:
    filters: list[Filter | None] = []
    for spec in specs:
        probe = None if spec == CLEAN else parse_probes(spec)[spec]
        if not isinstance(probe, Filter | None) or getattr(probe, "masks", 1) != 1:
            raise InputError(f'filters takes "clean", radial, and random with masks=1; found {spec!r}.')
        filters.append(probe)
    return filters


class Objective(nn.Module):
    """Holds all that is trained or must be resumed: the classifier, and whatever the methods keep."""

    masks: Tensor | None
    cell_of_image: Tensor

    def __init__(
        self,
        classifier: Classifier,
        recipe: Recipe,
        settings: Settings,
        store: Store,
        cells: Cells,
        precision: str,
        ranks: Ranks,
        guidance: Guidance | None,
    ) -> None:
        super().__init__()
        self.classifier, self.recipe, self.settings, self.cells = classifier, recipe, settings, cells
        self.images, self.precision, self.ranks = len(cells.of_image), precision, ranks
        device, (channels, height, width) = classifier.mean.device, classifier.preprocess.shape
        self.store, self.guidance, self.generator = store, guidance, torch.Generator(device)
        with seeded(derive_seed(settings.seed, "methods"), device):
            extras = [method.attach(classifier, TrainingSize(self.images, len(cells))) for method in recipe.methods]
        self.extras = nn.ModuleList(filter(None, extras)).to(device)
        self.register_buffer("cell_of_image", torch.from_numpy(cells.of_image).to(device), persistent=False)
        whole = torch.ones(1, channels, height, width // 2 + 1)
        masks = [
            whole * (1 if probe is None else probe.gains((channels, height, width)))
            for probe in parse_filters(settings.filters)
        ]
        self.register_buffer("masks", torch.cat(masks).to(device) if masks else None, persistent=False)

    def inputs(self, pixels: Tensor, indices: Tensor) -> Tensor:
        """The training images before any augmentation, normalized."""
        images = to_float(pixels)
        if self.masks is not None:
            images = apply_mask(images, self.masks.index_select(0, indices // self.images))
        return self.classifier.normalize(images)

    def forward(self, pixels: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        """Unlabelled images come last, and have no entry in `labels`."""
        draws = Draws(len(pixels), pixels.device, self.generator, self.ranks.rank, self.ranks.world)
        inputs, context = self.staged(pixels, indices, draws, len(pixels) - len(labels))
        guidance = self.guidance
        if guidance is None:
            return self.recipe.loss(inputs, labels, context)
        targets = guidance.targets(labels, indices)
        with listening(self.classifier.head, to_input=True) as heard:
            loss = self.recipe.loss(inputs, targets.argmax(1), context._replace(targets=targets))
        if not guidance.distills:
            return loss
        return loss + guidance.distillation_loss(self.classifier.pooled(heard[-1]), indices)

    def staged(self, pixels: Tensor, indices: Tensor, draws: Draws, unlabelled: int = 0) -> tuple[Tensor, Context]:
        """The images from which views are made."""
        settings, objects, marks = self.settings, self.store.masks(indices), self.store.masks(indices, "marks")
        if objects is not None:  # an unlabelled image has no mask, and stays whole
            objects |= (indices >= self.images * max(1, len(settings.filters))).view(-1, 1, 1, 1)
        cells = self.cell_of_image.index_select(0, indices % self.images) if self.recipe.needs_groups else None
        cast = autocast(pixels.device, self.precision)
        context = Context(self.classifier, draws, cast, cells, self.ranks, objects, unlabelled=unlabelled, marks=marks)

        def move(inputs: Tensor) -> Tensor:
            inputs = geometry.resized_crop(inputs, settings.crop, draws) if settings.crop < 1 else inputs
            inputs = geometry.shift(inputs, settings.shift, draws) if settings.shift else inputs
            inputs = geometry.flip(inputs, draws) if settings.flip else inputs
            return geometry.turn(inputs, draws) if settings.turn else inputs

        return self.recipe.stage(self.inputs(pixels, indices), move, context), context
