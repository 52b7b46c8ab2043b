"""A stream's host callback reports that the work before it is complete."""

from cuda.bindings import driver
from cuda_setup import check, host_function, open_context

open_context()
stream = check(driver.cuStreamCreate(0))
reports = []


def on_event():
    check(driver.cuStreamSynchronize(stream))
    reports.append("complete")


def main():
    print("waiting for the stream", flush=True)
    check(driver.cuLaunchHostFunc(stream, host_function(on_event), 0))
    check(driver.cuStreamSynchronize(stream))
    assert reports == ["complete"]


main()
