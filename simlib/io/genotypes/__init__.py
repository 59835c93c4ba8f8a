"""Genotypes in the formats of labs and programs, as packed allele counts."""
