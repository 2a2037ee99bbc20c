"""`dpreduce bench`: the work, the peers, the timing and the report."""
