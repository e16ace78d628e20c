"""Where rows come from: the user's files, MovieLens, and the generated `demo`."""
