from typing import Any

from numpy.typing import NDArray

values: str
buckets: str
crosses: str
keys: str
owners: str
counts: str
text: str
text_lengths: str
weights: str
factors: str
moments: str
cuts: str
deep: str
replay: str
main_resolution: int
longest_text: int

def count_buckets(counts: NDArray[Any], /) -> NDArray[Any]: ...
def parts_of_cross(key: int, /) -> tuple[tuple[int, int], tuple[int, int]]: ...
