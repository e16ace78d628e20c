"""The network behind `Sequence`. Only `network`, `softmax` and `training` need PyTorch."""
