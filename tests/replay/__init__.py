"""How loops are replayed, whatever rule then judges them."""
