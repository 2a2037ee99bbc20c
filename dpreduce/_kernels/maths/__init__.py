"""Math functions as expressions, so that one definition serves vectors and GPUs alike.

They take float32 or float64, compute in that type alone, and are within 4 ulp. No table of
coefficients is kept: each polynomial is derived from its function's series.
"""
