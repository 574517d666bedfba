"""A network for 32×32 images that fits CIFAR-10 in minutes on a CPU."""

from torch import nn

# Each convolution's width, and whether pooling follows. Pooling early leaves little work at full size.
_LAYERS = ((32, True), (64, False), (64, True), (128, False), (128, True), (256, False), (256, False))


def convnet7() -> nn.Module:
    layers: list[nn.Module] = []
    inputs = 3
    for width, pools in _LAYERS:
        layers.append(nn.Conv2d(inputs, width, 3, padding=1, bias=False))
        layers += [nn.MaxPool2d(2)] if pools else []
        layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10))
