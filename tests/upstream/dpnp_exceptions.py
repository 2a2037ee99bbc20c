"""The tests of dpnp that fail while it is patched, and why. Keys are regular expressions."""

_IMPLEMENTED = "it demands NotImplementedError for where= or initial="
_ROUNDED = "it demands NumPy's value, which is further from the exact one: "

EXCEPTIONS = {
    r"test_logic.py::TestAllAny::test_all_any_error": _IMPLEMENTED,
    r"test_mathematical.py::TestProd::test_error": _IMPLEMENTED,
    r"test_nanfunctions.py::TestNan(MaxNanMin|Mean|StdVar)::test_error": _IMPLEMENTED,
    r"test_statistics.py::Test(MaxMin|StdVar)::test_error": _IMPLEMENTED,
    r"test_statistics.py::TestMean::test_mean_NotImplemented": _IMPLEMENTED,
    r"test_sum.py::test_sum_NotImplemented": _IMPLEMENTED,
    r"test_counting.py::TestCountNonZero::test_out_floating_dtype": (
        "it demands ValueError for a float out= of count_nonzero, into which dpreduce casts"
    ),
    r"test_(statistics|nanfunctions).py::Test(Nan)?Median::test_overwrite_input": (
        "it demands that overwrite_input=True disorders the input, which dpreduce leaves alone"
    ),
    r"test_product.py::(TestMatmul::test_strided1\[-2-float32|TestMatvec::test_axes)": (
        "it demands of oneMKL's product the rounding of NumPy's. Unpatched dpnp fails it too"
    ),
    r"test_ndarray.py::test_scalar_type_casting\[.*shape[123]": (
        "in 0.19, it demands that NumPy makes a number of a vector. Unpatched dpnp fails it too"
    ),
    r"test_statistics.py::TestStdVar::test_empty\[shape0": (
        _ROUNDED + "uninitialised int64 may be large, and NumPy rounds each element"
    ),
    r"test_sumprod.py::TestSumprod::test_sum_axis2_float16": (
        _ROUNDED + "5356 for a sum of 5370, from adding in float16"
    ),
    r"test_meanvar.py::TestAverage::test_average_keepdims_axis1": (
        _ROUNDED + "each product and sum is rounded to float16"
    ),
    r"test_meanvar.py::TestAverage::test_average_keepdims_noaxis": (
        _ROUNDED + "the last bit of a complex64. Unpatched dpnp fails it too"
    ),
    r"test_sumprod.py::TestNansumNanprodLong::\w+\[_param_1[15]_": (
        "it demands NumPy's NaN for a product of finite complex64 numbers, which overflows to inf"
    ),
}
