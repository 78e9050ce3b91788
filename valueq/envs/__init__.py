"""Making environments and collecting transitions from them."""
