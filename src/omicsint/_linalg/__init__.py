"""Matrix decompositions and implicit matrices."""
