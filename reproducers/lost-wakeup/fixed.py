"""A producer signals a condition before the consumer has begun to wait for it."""

import threading

items = []
item_ready = threading.Condition()


def produce():
    with item_ready:
        items.append(42)
        item_ready.notify()


def consume():
    with item_ready:
        item_ready.wait_for(lambda: items)
        return items.pop()


producer = threading.Thread(target=produce)
producer.start()
producer.join()  # forces the unlucky order
print("waiting for an item", flush=True)
assert consume() == 42
