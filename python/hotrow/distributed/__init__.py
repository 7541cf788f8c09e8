"""Tables larger than one machine: layers of ``hotrow.torch``, split over ``torch.distributed``."""

import hotrow.torch  # noqa: F401  (first, as it explains a torch that is missing or too old)
from hotrow.distributed._checkpoint import load, save
from hotrow.distributed._lockstep import lockstep
from hotrow.distributed._shard import shard

__all__ = ["load", "lockstep", "save", "shard"]
