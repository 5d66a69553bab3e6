import random


def split(data):
    """The same input is always split the same way, so that a find can be replayed."""
    cuts = sorted(random.Random(data).choices(range(len(data) + 1), k=1 + len(data) // 40))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
