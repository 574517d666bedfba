import torch

from skindeep.core.memory import ImageMemory


def test_each_image_is_computed_once_until_later_ones_push_it_out():
    memory, computed = ImageMemory(), []

    def squares(images):
        computed.extend(images.flatten().tolist())
        return images.flatten().square().tolist()

    def ask(*values):
        return memory.results(torch.tensor(values).view(-1, 1, 1, 1), squares, 3)

    assert ask(1, 2, 1, 3) == [1, 4, 1, 9]
    assert ask(1, 4) == [1, 16]
    assert computed == [1, 2, 3, 4]
    assert ask(3, 2, 1) == [9, 4, 1]
    assert computed == [1, 2, 3, 4, 2]
