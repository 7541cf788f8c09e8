"""Fast, checked operators for the sparse side of machine learning.

A name is public if ``__all__`` lists it, here or in ``hotrow.optim``, ``hotrow.cuda``,
``hotrow.torch``, ``hotrow.torch.optim`` or ``hotrow.distributed``. So are a public class's members
that have no leading underscore. Every other module is internal.
"""

from hotrow import _interrupts  # noqa: F401

# isort: split
from typing import TYPE_CHECKING

from hotrow import _core, cuda, optim
from hotrow._runtime import empty, get_num_threads, instruction_set, set_num_threads
from hotrow.disk_tables import DiskTables
from hotrow.ops.bag import embedding_bag, embedding_bag_grad, embedding_bag_weights_grad
from hotrow.ops.counter import rowwise_counter
from hotrow.ops.focus import similarity_focus
from hotrow.ops.lookup import lookup_table, lookup_table_grad
from hotrow.ops.ngram import NGramEncoder, ngram_from_categorical
from hotrow.ops.ngram_hasher import NGramHasher
from hotrow.ops.quantized import QuantizedTable, dequantize_rows, quantize_rows
from hotrow.ops.rowwise_adagrad import rowwise_adagrad
from hotrow.ops.select import index_add, index_select, index_select_grad
from hotrow.ops.sparse_rows import SparseRows
from hotrow.tables import Tables
from hotrow.vocabulary import Vocabulary

if TYPE_CHECKING:
    from hotrow._trainer.estimators import Classifier, Regressor
else:
    # They need Arrow, which is slow to import.
    def __getattr__(name):
        if name not in ("Classifier", "Regressor"):
            raise AttributeError(f"module 'hotrow' has no attribute {name!r}")
        from hotrow._trainer import estimators

        return getattr(estimators, name)

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]

    del TYPE_CHECKING

__version__: str = _core.version()

__all__ = [
    "Classifier",
    "DiskTables",
    "NGramEncoder",
    "NGramHasher",
    "QuantizedTable",
    "Regressor",
    "SparseRows",
    "Tables",
    "Vocabulary",
    "cuda",
    "dequantize_rows",
    "embedding_bag",
    "embedding_bag_grad",
    "embedding_bag_weights_grad",
    "empty",
    "get_num_threads",
    "index_add",
    "index_select",
    "index_select_grad",
    "instruction_set",
    "lookup_table",
    "lookup_table_grad",
    "ngram_from_categorical",
    "optim",
    "quantize_rows",
    "rowwise_adagrad",
    "rowwise_counter",
    "set_num_threads",
    "similarity_focus",
]
