"""Tells a type checker that a function's result is the same kind of array as its first argument."""

from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypedDict, TypeVar, overload

from dpreduce._core.names import Activation, Combiner, Mode, Reducers, Statistics

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import SupportsFloat, SupportsIndex

    from numpy.ma import MaskedArray
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from dpreduce._core.layout import Axis


class DeviceArray(Protocol):
    """Of dpnp, CuPy or PyTorch."""

    @property
    def __dlpack_device__(self) -> Any: ...


class DaskArray(Protocol):
    @property
    def numblocks(self) -> Any: ...


class Labelled(Protocol):
    """Of xarray or pandas. It seems to have every attribute, and gives the data's kind of array."""

    @property
    def to_numpy(self) -> Any: ...


P = ParamSpec("P")  # the arguments after the first
Own = TypeVar("Own", bound="DeviceArray | DaskArray")
Field = TypeVar("Field", covariant=True)


class Fields(tuple[Field, ...]):
    """A named tuple, whose names depend on the call."""

    if TYPE_CHECKING:
        _fields: tuple[str, ...]

        @property
        def count(self) -> Field: ...  # type: ignore[override]
        def __getattr__(self, name: str) -> Field: ...
        def _asdict(self) -> dict[str, Field]: ...
        def _replace(self, **changes: Any) -> "Fields[Field]": ...


class ProductKeywords(TypedDict, total=False):
    """Those of `gemm` that go with several results. A ParamSpec cannot leave one keyword out."""

    b: Any
    op: Combiner
    alpha: "SupportsFloat"
    beta: "SupportsFloat"
    c: Any
    bias: Any
    activation: "Activation | Callable[[Any], Any] | None"
    axis: "Axis"
    keepdims: bool
    split_k: "SupportsIndex | None"
    out: None
    k: "SupportsIndex | None"
    mode: Mode | None


class ArrayFunction(Protocol[P]):
    __name__: str

    # With these arguments the result is a tuple.
    @overload
    def __call__(
        self,
        x: Any,
        /,
        *args: Any,
        reduce: Reducers | Literal["top_k"],
        **kwargs: "Unpack[ProductKeywords]",
    ) -> Any: ...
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
    def __call__(self, x: Labelled, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, x: Own, /, *args: P.args, **kwargs: P.kwargs) -> Own: ...
    @overload
    def __call__(self, x: object, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    # The first argument is passed by name.
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...


class TupleFunction(Protocol[P]):
    __name__: str

    @overload
    def __call__(
        self, x: "MaskedArray[Any, Any]", /, *args: P.args, **kwargs: P.kwargs
    ) -> "Fields[MaskedArray[Any, Any]]": ...
    @overload
    def __call__(
        self, x: "NDArray[Any]", /, *args: P.args, **kwargs: P.kwargs
    ) -> "Fields[NDArray[Any]]": ...
    @overload
    def __call__(self, x: Labelled, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, x: Own, /, *args: P.args, **kwargs: P.kwargs) -> Fields[Own]: ...
    @overload
    def __call__(self, x: object, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...
