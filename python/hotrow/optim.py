"""The sparse optimisers of ``Tables``.

Each visits only the rows in a batch, sums a row's gradients first, and keeps float32 moments.
Below, ``w`` is a row and ``g`` its summed gradient.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar

from hotrow import _core
from hotrow._numbers import plain
from hotrow._pickles import PickledAsArguments

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "CowClip", "Optimizer", "RowwiseAdagrad"]


def _plain(setting: Any) -> Any:
    if isinstance(setting, dict):
        return {name: _plain(each) for name, each in setting.items()}
    return setting if isinstance(setting, str) else plain(setting)


@dataclass(frozen=True)
class CowClip(PickledAsArguments):
    """Scale ``g`` down to the norm ``n * max(ratio * norm(w), floor)``.

    ``n`` is how often the row occurs in the batch.
    """

    ratio: float = 1.0
    floor: float = 1e-5


@dataclass(frozen=True)
class Optimizer(PickledAsArguments):
    """What the rules share.

    Attributes:
        lr: The learning rate.
        weight_decay: Applies to the rows that a batch touches; under ``AdamW``, to all.
        halflife: Turns the row counter on, with this half-life in steps.
        cowclip: Clips each row's gradient.
    """

    _rule: ClassVar[str] = ""

    lr: float = 0.01
    _: KW_ONLY
    weight_decay: float = 0.0
    halflife: float | None = None
    cowclip: CowClip | None = None

    def __post_init__(self) -> None:
        _core.optimizer(self._given())

    def _given(self) -> dict[str, Any]:
        if not isinstance(self.cowclip, CowClip | None):
            raise TypeError(
                f"{self._rule or 'Optimizer'}: cowclip is {self.cowclip!r}, but must be a CowClip"
            )
        if type(self) is Optimizer:
            raise TypeError("Optimizer is not a rule: use a class such as SGD, or Optimizer.named")
        return {"rule": self._rule, **vars(self), "cowclip": self.cowclip and vars(self.cowclip)}

    def _settings(self) -> dict[str, Any]:
        return {
            name: list(map(plain, value))
            if name == "betas" and value is not None
            else _plain(value)
            for name, value in self._given().items()
        }

    @staticmethod
    def named(rule: str, **settings: Any) -> "Optimizer":
        """The rule of this name in the C++ library, whether or not it has a class here.

        One that has none takes the shared settings, ``eps``, ``betas``,
        ``initial_accumulator_value``, and any that it declares as its own.
        """
        if not isinstance(rule, str):
            raise TypeError(f"Optimizer.named: rule is {rule!r}, but must be a string")
        if not rule.isprintable():
            raise ValueError(f"Optimizer.named: rule is {rule!r}, but must be the name of a rule")
        return _CLASSES[rule](**settings) if rule in _CLASSES else _Named.of(rule, settings)

    @staticmethod
    def _from_settings(settings: dict[str, Any]) -> "Optimizer":
        given = dict(settings)
        if given.get("cowclip") is not None:
            given["cowclip"] = CowClip(**given["cowclip"])
        if "betas" in given:
            given["betas"] = tuple(given["betas"])
        return Optimizer.named(**given)

    @staticmethod
    def _from_all_settings(settings: dict[str, Any]) -> "Optimizer":
        """From those that any rule has, as the extension lists them."""
        kind, clip = _CLASSES.get(settings["rule"], _Named), settings["cowclip"]
        given = {each.name: settings[each.name] for each in fields(kind)}
        return kind(**{**given, "cowclip": clip and CowClip(*clip)})


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """``w -= lr * (g + weight_decay * w)``"""

    _rule = "sgd"


@dataclass(frozen=True, kw_only=True)
class Adagrad(Optimizer):
    """``g += weight_decay * w;  h += g * g;  w -= lr * g / (sqrt(h) + eps)``"""

    _rule = "adagrad"

    eps: float = 1e-10
    initial_accumulator_value: float = 0.0


@dataclass(frozen=True, kw_only=True)
class RowwiseAdagrad(Optimizer):
    """``g += weight_decay * f * w;  h += mean(g * g);  w -= lr * g / (sqrt(h) + eps)``

    There is one ``h`` a row. With a ``halflife``, ``f`` is ``halflife / count``, so that rare rows
    decay more at each touch; else it is 1.
    """

    _rule = "rowwise_adagrad"

    eps: float = 1e-8
    initial_accumulator_value: float = 0.0


@dataclass(frozen=True)
class Adam(Optimizer):
    """As ``torch.optim.SparseAdam``, with decoupled decay on the rows that are touched."""

    _rule = "adam"

    lr: float = 0.001
    _: KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8


@dataclass(frozen=True)
class AdamW(Optimizer):
    """As ``torch.optim.AdamW`` on a dense gradient, at the cost of the batch.

    Rows that a batch does not name decay too, and coast on their momentum. They catch up when they
    are next read, and all of them do when ``weights`` or ``moments`` is asked for.
    """

    _rule = "adamw"

    lr: float = 0.001
    _: KW_ONLY
    weight_decay: float = 0.01
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8


@dataclass(frozen=True, kw_only=True)
class _Named(Optimizer):
    """A rule with no class of its own. None stands for the library's default."""

    rule: str
    eps: float | None = None
    betas: tuple[float, float] | None = None
    initial_accumulator_value: float | None = None
    own: dict[str, float] | None = field(default=None, hash=False)

    @staticmethod
    def of(rule: str, settings: dict[str, Any]) -> "_Named":
        known = {each.name for each in fields(_Named)}
        shared = {name: value for name, value in settings.items() if name in known}
        own = {name: value for name, value in settings.items() if name not in known}
        if own:
            shared["own"] = own
        return _Named(rule=rule, **shared)

    def _settings(self) -> dict[str, Any]:
        # Without the defaults, a save still loads once the rule has a class with fewer fields.
        return {name: value for name, value in super()._settings().items() if value is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        given = {name: value for name, value in self.__getstate__().items() if value is not None}
        return Optimizer.named, (given.pop("rule"),), given

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__({**state, "rule": self.rule})


_CLASSES = {kind._rule: kind for kind in (SGD, Adagrad, RowwiseAdagrad, Adam, AdamW)}
