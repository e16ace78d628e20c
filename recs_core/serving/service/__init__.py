"""An export over HTTP."""
