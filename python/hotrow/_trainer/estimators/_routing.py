"""scikit-learn's metadata routing, for `sample_weight`. It is imported only if routing is used."""

from copy import deepcopy
from typing import Any, TypeVar

Self = TypeVar("Self", bound="Routing")


class Routing:
    """Says whether a pipeline or a search should pass weights to `fit` and `score`."""

    def get_metadata_routing(self) -> Any:
        """What has been requested, for scikit-learn."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):  # `clone` copies the attribute of this name.
            return deepcopy(vars(self)["_metadata_request"])
        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.score):
            method.add_request(param="sample_weight", alias=None)
        return request

    def set_fit_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """Whether `fit` gets the weights, or under which other name they come."""
        return self._request("fit", sample_weight)

    def set_score_request(self: Self, *, sample_weight: bool | str | None) -> Self:
        """Whether `score` gets the weights, or under which other name they come."""
        return self._request("score", sample_weight)

    def _request(self: Self, method: str, alias: bool | str | None) -> Self:
        request = self.get_metadata_routing()
        getattr(request, method).add_request(param="sample_weight", alias=alias)
        vars(self)["_metadata_request"] = request
        return self
