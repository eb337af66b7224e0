"""Vector operations agree with NumPy, and a cached kernel follows the files that it is built from."""

import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError

from stereofg._jit.transposing import transpose_tiles
from stereofg._jit.vectors import (
    add_saturating,
    aligned_zeros,
    convert,
    delay,
    distance,
    load,
    mask_bits,
    maximum,
    minimum,
    popcount,
    reinterpret,
    store,
    subtract_saturating,
    where,
)


def random_lanes(dtype):
    return np.random.default_rng(0).integers(-30000, 30000, (2, 16)).astype(dtype)


@njit
def arithmetic(operands, results):
    a, b = load(operands, 0, 16), load(operands, 16, 16)
    for row, result in enumerate(
        (a + b, 3 - a, a * b, minimum(a, b), maximum(a, 7), distance(a, b), where(a < b, a, 1))
    ):
        store(results, 16 * row, result)
    return mask_bits(a >= b)


@njit
def integer_arithmetic(operands, results):
    a, b = load(operands, 0, 16), load(operands, 16, 16)
    for row, result in enumerate((a >> 2, a << 1 ^ b, add_saturating(a, b), subtract_saturating(a, b), delay(a, b, 3))):
        store(results, 16 * row, result)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_arithmetic(dtype):
    a, b = operands = random_lanes(dtype)
    results = np.empty((7, 16), dtype)
    assert arithmetic(operands, results) == (a >= b) @ 2 ** np.arange(16)
    low, high = np.minimum(a, b), np.maximum(a, b)
    np.testing.assert_array_equal(
        results, [a + b, 3 - a, a * b, low, np.maximum(a, 7), high - low, np.where(a < b, a, 1)]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_integer_arithmetic(dtype):
    a, b = operands = random_lanes(dtype)
    results = np.empty((5, 16), dtype)
    integer_arithmetic(operands, results)
    saturated = np.clip([a.astype(int) + b, a.astype(int) - b], np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(results, [a >> 2, a << 1 ^ b, *saturated, operands.ravel()[13:29]])


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.uint8, np.int16), (np.int8, np.uint32), (np.int16, np.uint8), (np.uint16, np.float32), (np.float32, np.int32)],
)
def test_conversion(source, target):
    values, result = random_lanes(source)[0], np.empty(16, target)
    njit(lambda a, b: store(b, 0, convert(load(a, 0, 16), b.dtype)))(values, result)
    np.testing.assert_array_equal(result, values.astype(target))


def test_bits_are_counted_in_the_lanes_that_they_are_read_as():
    values, result = random_lanes(np.int16)[0], np.empty(32, np.uint8)
    njit(lambda a, b: store(b, 0, popcount(reinterpret(load(a, 0, 16), np.uint8))))(values, result)
    np.testing.assert_array_equal(result, np.bitwise_count(values.view(np.uint8)))


def test_transposition():
    tall, wide = np.random.default_rng(0).integers(0, 256, (32, 16), np.uint8), np.empty((16, 32), np.uint8)
    njit(lambda a, b: transpose_tiles(a, 0, (16, 256), b, 0, (32, 16)))(tall, wide)
    np.testing.assert_array_equal(wide, tall.T)


def test_mixed_types_and_strided_arrays_do_not_compile():
    add = njit(lambda a, b: store(a, 0, load(a, 0, 16) + load(b, 0, 16)))
    for other in (np.zeros(16, np.int8), np.zeros(32, np.uint8)[::2]):
        with pytest.raises(TypingError):
            add(np.zeros(16, np.uint8), other)


def test_buffers_start_on_a_cache_line():
    assert {aligned_zeros(size, np.int32).ctypes.data % 64 for size in range(1, 40)} == {0}


_PRINT_STEREO_IR = """
import numpy as np, stereofg
from stereofg.backends.cpu.stereo import box, paths
for aggregation in ("box", "sgm"):
    stereofg.disparity(*np.zeros((2, 8, 8), np.uint8), aggregation=aggregation)
for kernel in (box._match_rows, paths.start_totals_from_left, paths.add_downward_paths):
    print(*kernel.inspect_llvm().values(), end="\\0")
"""


@pytest.mark.full
def test_the_stereo_kernels_lower_to_neon(tmp_path):
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    sources = subprocess.check_output([sys.executable, "-c", _PRINT_STEREO_IR], env=plain, text=True).split("\0")[:-1]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(cpu="cortex-a72")
    for source, wanted in zip(sources, (["cnt", "uqadd", "ext", "umin"], ["zip1", "umin"], ["uqadd"]), strict=True):
        assert "llvm.x86" not in source
        module = llvm.parse_assembly(source)
        module.triple, module.data_layout = arm.triple, str(arm.target_data)
        assert set(wanted) <= set(re.findall(r"(\w+)\tv\d+\.16b", arm.emit_assembly(module)))
