"""Fast, checked operators for the sparse side of machine learning.

A name is public if ``__all__`` lists it, here or in ``hotrow.optim``, ``hotrow.cuda``,
``hotrow.torch``, ``hotrow.torch.optim`` or ``hotrow.distributed``. So are a public class's members
that have no leading underscore. Every other module is internal.
"""

from hotrow import _interrupts

# isort: split
from importlib import import_module
from typing import TYPE_CHECKING

from hotrow import _core, cuda
from hotrow._runtime import empty, get_num_threads, instruction_set, set_num_threads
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

# The command seldom needs these. A program gets them at once, since one that forks while another of
# its threads is importing would hang.
if not _interrupts.is_the_command():
    from hotrow import optim
    from hotrow.disk_tables import DiskTables
    from hotrow.tables import Tables
    from hotrow.vocabulary import Vocabulary

if TYPE_CHECKING:
    from hotrow._trainer.estimators import Classifier, Regressor
else:
    # The modules of the names that are slow to import.
    _ON_DEMAND = {
        "Classifier": "_trainer.estimators",
        "DiskTables": "disk_tables",
        "Regressor": "_trainer.estimators",
        "Tables": "tables",
        "Vocabulary": "vocabulary",
        "optim": "optim",
    }

    def __getattr__(name):
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'hotrow' has no attribute {name!r}")
        module = import_module(f"hotrow.{_ON_DEMAND[name]}")
        return globals().setdefault(name, module if name == "optim" else getattr(module, name))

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
