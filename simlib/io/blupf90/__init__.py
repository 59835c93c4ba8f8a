"""BLUPF90's files: RENUMF90 parameter files in and out, and its solutions."""
