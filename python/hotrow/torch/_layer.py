"""What all layers share: how they are saved, and how their tables are known."""

import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hotrow._pickles import VERSION, check_version
from hotrow.torch._devices import raise_faults
from hotrow.torch._lagging import release
from hotrow.torch._links import restore_flag

_VERSION_KEY = "_hotrow_format_version"


class BaseLayer(nn.Module):
    """A fault that a GPU has recorded is raised before the tables can be saved."""

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        raise_faults(self.parameters())
        super()._save_to_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        raise_faults(self.parameters())
        return {**super().__getstate__(), _VERSION_KEY: VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(self, state.pop(_VERSION_KEY, VERSION))
        super().__setstate__(state)


_ALIVE: "weakref.WeakSet[TableLayer]" = weakref.WeakSet()


class TableLayer(BaseLayer):
    """A layer whose parameters are tables. An optimiser, or DDP, sees only the parameters."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._enrol()

    @staticmethod
    def alive() -> list["TableLayer"]:
        return [layer for layer in _ALIVE if isinstance(layer, TableLayer)]  # unless reverted

    def _enrol(self, *_: object) -> None:
        """Also after the tables were replaced, or swapped for others, which drops their flags."""
        _ALIVE.add(self)
        for table in self.parameters():
            restore_flag(table)

    def __prepare_scriptable__(self) -> "TableLayer":
        release(self.parameters())  # TorchScript reads a table unseen
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        self._enrol()
        return self

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self._enrol()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._enrol()
