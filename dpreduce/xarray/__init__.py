"""Importing this module gives xarray's DataArray and Dataset the accessor `.dr`.

Examples
--------
>>> import dpreduce.xarray
>>> import xarray as xr
>>> field = xr.DataArray([[1.0, np.nan], [3.0, 4.0]], dims=["time", "place"])
>>> field.dr.mean("time").values
array([2., 4.])
"""

try:
    import xarray as _xr
except ImportError as error:
    raise ImportError('the accessor needs xarray: `pip install "dpreduce[xarray]"`') from error

from dpreduce.xarray._accessor import Accessor
from dpreduce.xarray._coarsen import Coarsen
from dpreduce.xarray._groups import GroupBy
from dpreduce.xarray._rolling import Rolling
from dpreduce.xarray._rolling_exp import RollingExp
from dpreduce.xarray._weighted import Weighted

__all__ = ["Accessor", "Coarsen", "GroupBy", "Rolling", "RollingExp", "Weighted"]


class _Uncached:
    """xarray keeps an accessor in its object. That makes a cycle, so the data would outlive their
    last use, and a fused function would have to store `x * y` for `(x * y).dr.sum()`."""

    def __get__(self, obj: object, owner: type | None = None) -> object:
        return Accessor if obj is None else Accessor(obj)


# To register it first gives xarray's warning if another package has taken the name.
_xr.register_dataarray_accessor("dr")(Accessor)
_xr.register_dataset_accessor("dr")(Accessor)
_xr.DataArray.dr = _xr.Dataset.dr = _Uncached()
