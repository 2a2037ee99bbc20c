"""`nearest`: a product proposes neighbours, and the direct formula has the last word."""
