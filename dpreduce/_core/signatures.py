"""Tells a type checker that a function's result is the same kind of array as its first argument."""

from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeVar, overload

from dpreduce._core.names import Reducers, Statistics

if TYPE_CHECKING:
    from numpy.ma import MaskedArray
    from numpy.typing import NDArray


class DeviceArray(Protocol):
    """Of dpnp, CuPy or PyTorch."""

    @property
    def __dlpack_device__(self) -> Any: ...


class DaskArray(Protocol):
    @property
    def numblocks(self) -> Any: ...


P = ParamSpec("P")  # the arguments after the first
Own = TypeVar("Own", bound="DeviceArray | DaskArray")


class ArrayFunction(Protocol[P]):
    __name__: str

    # With these arguments the result is a tuple.
    @overload
    def __call__(self, *args: Any, reduce: Reducers | Literal["top_k"], **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: Any, returned: Literal[True], **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: Any, reduction: Statistics, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, x: Any, names: Statistics, /, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, x: Any, by: Any, names: Statistics, /, **kwargs: Any) -> Any: ...
    # The type of its elements may differ from the input's.
    @overload
    def __call__(
        self, x: "MaskedArray[Any, Any]", /, *args: P.args, **kwargs: P.kwargs
    ) -> "MaskedArray[Any, Any]": ...
    @overload
    def __call__(
        self, x: "NDArray[Any]", /, *args: P.args, **kwargs: P.kwargs
    ) -> "NDArray[Any]": ...
    @overload
    def __call__(self, x: Own, /, *args: P.args, **kwargs: P.kwargs) -> Own: ...
    @overload
    def __call__(self, x: object, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    # The first argument is passed by name.
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...
