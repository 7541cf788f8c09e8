"""PyTorch layers that drop in for ``torch.nn``'s, with fused sparse optimisers.

Nothing here links to libtorch, so one build serves every release from 2.4 on.
"""

try:
    import torch as _torch
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError("hotrow.torch needs PyTorch 2.4 or later", name="torch") from _error

if _torch.__version__ < "2.4":
    raise ImportError(f"hotrow.torch needs PyTorch 2.4 or later, but found {_torch.__version__}")

from hotrow.torch import optim
from hotrow.torch._clip import clip_grad_norm_
from hotrow.torch._collection import EmbeddingBagCollection
from hotrow.torch._convert import convert, explain, revert
from hotrow.torch._disk import DiskEmbedding, DiskEmbeddingBag
from hotrow.torch._dynamic import DynamicEmbedding
from hotrow.torch._dynamic_bag import DynamicEmbeddingBag
from hotrow.torch._embedding import Embedding, EmbeddingBag
from hotrow.torch._focus import SimilarityFocus
from hotrow.torch._functional import (
    embedding_bag,
    index_select,
    lookup_table,
    ngram_from_categorical,
    rowwise_counter,
    similarity_focus,
)

__all__ = [
    "DiskEmbedding",
    "DiskEmbeddingBag",
    "DynamicEmbedding",
    "DynamicEmbeddingBag",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "SimilarityFocus",
    "clip_grad_norm_",
    "convert",
    "embedding_bag",
    "explain",
    "index_select",
    "lookup_table",
    "ngram_from_categorical",
    "optim",
    "revert",
    "rowwise_counter",
    "similarity_focus",
]

# A pickle then names each class by its public path, which no later release will change.
for _class in (
    DiskEmbedding,
    DiskEmbeddingBag,
    DynamicEmbedding,
    DynamicEmbeddingBag,
    Embedding,
    EmbeddingBag,
    EmbeddingBagCollection,
    SimilarityFocus,
):
    _class.__module__ = __name__
