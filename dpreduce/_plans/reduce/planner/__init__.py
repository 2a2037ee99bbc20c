"""Chooses how a reduction runs. Pure Python over a layout and a description of the device."""
