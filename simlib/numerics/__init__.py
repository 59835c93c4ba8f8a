"""Vector instructions, sparse factors and memory: nothing here knows of genetics."""
