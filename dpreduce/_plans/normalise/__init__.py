"""softmax and the layer norms, which rescale each row by a reduction of it."""
