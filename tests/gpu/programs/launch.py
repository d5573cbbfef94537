"""Loads each image through the driver, runs its `k(float*)` on 32 threads, and prints the numbers or the error."""

import ctypes as c
import json
import sys
from pathlib import Path

cuda, route = c.CDLL("libcuda.so.1"), sys.argv[1]
context, memory = c.c_void_p(), c.c_uint64()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) or cuda.cuCtxSetCurrent(context))
assert not cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(512))


def by_address(module, image):
    found = c.c_void_p()
    cuda.cuGetProcAddress_v2(b"cuModuleLoadData", c.byref(found), 12000, c.c_uint64(0), None)
    return c.cast(found, c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_char_p))(module, image)


def by_linker(module, image):
    link, cubin = c.c_void_p(), c.c_void_p()
    return (
        cuda.cuLinkCreate_v2(0, None, None, c.byref(link))
        or cuda.cuLinkAddData_v2(link, 1, image, c.c_size_t(len(image)), b"k", 0, None, None)
        or cuda.cuLinkComplete(link, c.byref(cubin), c.byref(c.c_size_t()))
        or cuda.cuModuleLoadData(module, cubin)
    )


def by_library(module, load, source):
    library = c.c_void_p()
    return load(c.byref(library), source, None, None, 0, None, None, 0) or cuda.cuLibraryGetModule(module, library)


def run(path):
    image = Path(path).read_bytes()
    # With fewer than four warps, wgmma is an illegal instruction, which would spoil the context for the next image.
    threads = 128 if b"wgmma" in Path(path).with_suffix(".ptx").read_bytes() else 32
    module, kernel, numbers, log = c.c_void_p(), c.c_void_p(), (c.c_float * 32)(), c.create_string_buffer(999)
    error_log = 2, (c.c_int * 2)(5, 6), (c.c_size_t * 2)(c.addressof(log), 999)
    load = {
        "data": lambda out: cuda.cuModuleLoadData(out, image),
        "ex": lambda out: cuda.cuModuleLoadDataEx(out, image, *error_log),
        "file": lambda out: cuda.cuModuleLoad(out, path.encode()),
        "proc": lambda out: by_address(out, image),
        "link": lambda out: by_linker(out, image),
        "library": lambda out: by_library(out, cuda.cuLibraryLoadData, image),
        "library file": lambda out: by_library(out, cuda.cuLibraryLoadFromFile, path.encode()),
    }[route]
    return (
        load(c.byref(module))
        or cuda.cuModuleGetFunction(c.byref(kernel), module, b"k")
        or cuda.cuMemsetD32_v2(memory, 0, c.c_size_t(32))
        or cuda.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, None, (c.c_void_p * 1)(c.addressof(memory)), None)
        or cuda.cuMemcpyDtoH_v2(numbers, memory, c.c_size_t(128))
        or list(numbers)
    )


print(json.dumps([run(path) for path in sys.argv[2:]]))
