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
from dpreduce.xarray._groups import GroupBy
from dpreduce.xarray._rolling import Rolling
from dpreduce.xarray._weighted import Weighted

__all__ = ["Accessor", "GroupBy", "Rolling", "Weighted"]

_xr.register_dataarray_accessor("dr")(Accessor)
_xr.register_dataset_accessor("dr")(Accessor)
