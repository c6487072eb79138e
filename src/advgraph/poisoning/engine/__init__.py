"""The exact meta-gradient in factored form, which never holds an n×n matrix."""

import torch

# glibc hands freed memory back to the system until one large block has been freed (mallopt(3)).
# Without this, a query on a small graph spends a fifth of its time getting the same pages again.
torch.empty(30 * 2**20, dtype=torch.uint8)
