"""The data loader: from the batch plan to tensors."""
