import torch

from skindeep.measure.inference import _log_odds


def test_log_odds_are_those_of_the_softmax_and_stay_apart_where_it_saturates():
    logits = torch.randn(20, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(_log_odds(logits), logits.softmax(1).logit())
    steep = torch.tensor([[0.0, 900.0], [0.0, 901.0], [5.0, 5.0]], dtype=torch.float64)
    torch.testing.assert_close(_log_odds(steep), steep - steep.flip(1))
