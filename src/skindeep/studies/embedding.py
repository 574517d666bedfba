"""A t-SNE map of the features that enter a model's head."""

import torch

from skindeep.core.hardware import true_float32
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.inference import Predictor
from skindeep.models.classifier import Classifier
from skindeep.report.study_summary import FeatureMap
from skindeep.studies.inputs import sample_of

IMAGES = 500


def embed(classifier: Classifier, images: ImageSet) -> FeatureMap:
    from sklearn.manifold import TSNE

    predictor, reader = Predictor(classifier.eval()), Reader(sample_of(images, IMAGES), classifier.preprocess)
    with torch.no_grad(), true_float32():
        batches = reader.batches(predictor.batch_size, "Embedding")
        parts = [classifier.features(predictor.prepare(batch.pixels))[0] for batch in batches]
    features = torch.cat(parts).flatten(1).float().cpu().numpy()
    # A random start, since the usual one from PCA fails on a model whose features are all alike.
    tsne = TSNE(perplexity=min(30, len(features) / 3), init="random", random_state=0)
    x, y = tsne.fit_transform(features).astype(float).round(2).T.tolist()
    return {"x": x, "y": y, "labels": [str(label) for label in reader.labels]}
