"""Each level calls the one below twice, so forced inlining makes Numba compile 2^16 copies."""

import numba

jit = numba.njit(inline="always")


@jit
def collatz_step(n):
    return n // 2 if n % 2 == 0 else 3 * n + 1


def twice(function):
    return jit(lambda n: function(function(n)))


def main():
    many_steps = collatz_step
    for _ in range(16):
        many_steps = twice(many_steps)
    print("compiling", flush=True)
    assert many_steps(27) in (1, 2, 4)


main()
