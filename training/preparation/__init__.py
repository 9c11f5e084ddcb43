"""Loading, selection, labelling and weighting of the training events."""
