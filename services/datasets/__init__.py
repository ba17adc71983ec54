"""Data sets: tables of cases, as people save them."""
