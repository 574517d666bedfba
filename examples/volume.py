"""RandConv on 3-D volumes, such as CT or MRI: intensities and texture change, and the segmentation stays valid."""

import torch

import skindeep

# Stand-in data, shaped (N, C, D, H, W): a bright ball in noise.
torch.manual_seed(0)
axis = torch.linspace(-1, 1, 32)
ball = axis.view(-1, 1, 1) ** 2 + axis.view(-1, 1) ** 2 + axis**2 < 0.5
volumes = ball.float() + 0.1 * torch.randn(4, 1, 32, 32, 32)

augmented = skindeep.RandConv(kernel_sizes=(1, 3, 5), dims=3)(volumes)
for volume in augmented[:, 0]:
    print(f"Contrast of the ball: {volume[ball].mean() - volume[~ball].mean():+.2f}")
