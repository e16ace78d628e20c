"""How a fitted generator scores items for a request. Several generators share each scorer."""
