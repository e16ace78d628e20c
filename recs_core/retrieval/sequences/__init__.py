"""The network of the generator `Sequence`. Only `network`, `softmax` and `training` need PyTorch."""
