"""The method, as plain functions with one module for each stage.

    splitting → fitting → merging → evaluating → advising
        └→ tuning → learning ┴→ reranking → judging_top

The assets store each stage's result, and `in_memory` passes it straight on. A stage imports only
what it uses, because its imports decide which edits make its stored results stale.
"""
