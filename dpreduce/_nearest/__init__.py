"""`nearest`: the direct formula in the tiles of a product, and what backs that up."""
