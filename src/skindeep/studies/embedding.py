"""A t-SNE map of the features that enter a model's head."""

from typing import Any

import torch

from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.inference import Predictor
from skindeep.models.classifier import Classifier
from skindeep.models.layers import find_head, listening

IMAGES = 500


def embed(classifier: Classifier, images: ImageSet) -> dict[str, Any]:
    from sklearn.manifold import TSNE

    predictor, reader = Predictor(classifier.eval()), Reader(images.limited(IMAGES, 0), classifier.preprocess)
    with listening(find_head(classifier.network)[1], to_input=True) as heard:
        for batch in reader.batches(predictor.batch_size, "Embedding"):
            predictor(predictor.prepare(batch.pixels))
    features = torch.cat(heard).flatten(1).float().cpu().numpy()
    # A random start, since the usual one from PCA fails on a model whose features are all alike.
    tsne = TSNE(perplexity=min(30, len(features) / 3), init="random", random_state=0)
    x, y = tsne.fit_transform(features).astype(float).round(2).T.tolist()
    return {"x": x, "y": y, "labels": [str(label) for label in reader.labels]}
