"""What every CUDA reproducer does before its bug. The back ends put this on PYTHONPATH."""

import ctypes

from cuda.bindings import driver, nvrtc

_host_functions = []  # the driver keeps only their addresses


def check(returned):
    """Unpack cuda-python's `(status, *values)`, and raise unless the status is success."""
    status, *values = returned
    if int(status) != 0:
        raise RuntimeError(f"{status.name} ({int(status)})")
    return values[0] if len(values) == 1 else tuple(values)


def open_context():
    """Make the first GPU's primary context current on this thread, and return it."""
    check(driver.cuInit(0))
    context = check(driver.cuDevicePrimaryCtxRetain(check(driver.cuDeviceGet(0))))
    check(driver.cuCtxSetCurrent(context))
    return context


def host_function(function):
    """Wrap a function of no arguments for cuLaunchHostFunc."""
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _data: function())
    _host_functions.append(callback)
    return driver.CUhostFn(ctypes.cast(callback, ctypes.c_void_p).value)


def load_kernel(source, name):
    """Compile for the current GPU. A cubin, unlike PTX, also loads on a driver older than NVRTC."""
    device, attribute = check(driver.cuCtxGetDevice()), driver.CUdevice_attribute
    major, minor = (
        check(driver.cuDeviceGetAttribute(part, device))
        for part in (
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    module = check(driver.cuModuleLoadData(compile_cubin(source, name, f"sm_{major}{minor}")))
    return check(driver.cuModuleGetFunction(module, name.encode()))


def compile_cubin(source, name, architecture):
    program = check(nvrtc.nvrtcCreateProgram(source.encode(), f"{name}.cu".encode(), 0, [], []))
    options = [f"--gpu-architecture={architecture}".encode(), b"-lineinfo"]
    check(nvrtc.nvrtcCompileProgram(program, len(options), options))
    cubin = bytearray(check(nvrtc.nvrtcGetCUBINSize(program)))
    check(nvrtc.nvrtcGetCUBIN(program, cubin))
    return bytes(cubin)


def launch(kernel, stream, *arguments, blocks=1, threads=1):
    """Queue a kernel. Each argument is a ctypes value; a device pointer is a `c_void_p`."""
    addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    shape = (blocks, 1, 1, threads, 1, 1)
    check(driver.cuLaunchKernel(kernel, *shape, 0, stream, ctypes.addressof(addresses), 0))


def upload(array):
    """Copy a ctypes array to new device memory, and return a pointer fit for `launch`."""
    pointer = check(driver.cuMemAlloc(ctypes.sizeof(array)))
    check(driver.cuMemcpyHtoD(pointer, ctypes.addressof(array), ctypes.sizeof(array)))
    return ctypes.c_void_p(int(pointer))


def download(pointer, array):
    """Fill a ctypes array from device memory, and return its values."""
    check(driver.cuMemcpyDtoH(ctypes.addressof(array), pointer.value, ctypes.sizeof(array)))
    return list(array)
