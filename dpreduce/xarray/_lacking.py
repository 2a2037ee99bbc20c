"""The message for a method that xarray has and the accessor lacks."""

from typing import TYPE_CHECKING, Any


class Counterpart:
    """An object that stands for one of xarray's."""

    def _original(self) -> tuple[type, str]:
        """xarray's class, and the call that leads to it, such as ".rolling(...)"."""
        raise NotImplementedError

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_"):
                original, call = self._original()
                if hasattr(original, name):
                    raise AttributeError(
                        f"dpreduce has no `obj.dr{call}.{name}`. Use xarray's own, "
                        f"`obj{call}.{name}`"
                    )
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
