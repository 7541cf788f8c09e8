"""Fast, checked operators for the sparse side of machine learning."""

from typing import TYPE_CHECKING

from hotrow import _core, cuda, optim
from hotrow._runtime import empty, get_num_threads, instruction_set, set_num_threads
from hotrow.ops.bag import embedding_bag, embedding_bag_grad, embedding_bag_weights_grad
from hotrow.ops.counter import rowwise_counter
from hotrow.ops.focus import similarity_focus
from hotrow.ops.lookup import lookup_table, lookup_table_grad
from hotrow.ops.ngram import NGramEncoder, ngram_from_categorical
from hotrow.ops.quantized import QuantizedTable, dequantize_rows, quantize_rows
from hotrow.ops.rowwise_adagrad import rowwise_adagrad
from hotrow.ops.select import index_add, index_select, index_select_grad
from hotrow.ops.sparse_rows import SparseRows
from hotrow.tables import Tables
from hotrow.vocabulary import Vocabulary

if TYPE_CHECKING:
    from hotrow.estimators import Classifier as Classifier
    from hotrow.estimators import Regressor as Regressor
else:
    # They need Arrow, which is slow to import. So `import *` leaves them out too.
    _ESTIMATORS = ("Classifier", "Regressor")

    def __getattr__(name):
        if name not in _ESTIMATORS:
            raise AttributeError(f"module 'hotrow' has no attribute {name!r}")
        from hotrow import estimators

        return getattr(estimators, name)

    def __dir__():
        return [*globals(), *_ESTIMATORS]


__version__: str = _core.version()

__all__ = [
    "NGramEncoder",
    "QuantizedTable",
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
