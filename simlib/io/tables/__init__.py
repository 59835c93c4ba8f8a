"""Users' tables as checked columns of text and numbers."""
