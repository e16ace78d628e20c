"""The stages. `first_stage.py` and `method.py`, one folder up, say how they follow each other.

A stage imports only what it uses, because its imports decide which edits outdate its results.
"""
