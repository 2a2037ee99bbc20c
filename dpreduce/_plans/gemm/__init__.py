"""gemm and cooperative_reduce: a product or stored tiles, then a fused epilogue."""
