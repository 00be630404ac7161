"""The repeated sealed-bid auction and its bots."""
