"""A binary search for the first item that is not below a target."""


def lower_bound(items, target):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < target:
            low = middle
        else:
            high = middle
    return low


print("searching", flush=True)
assert lower_bound([2, 3, 5, 7, 11], 7) == 3
