"""The output folder, what each run leaves in it, and the database that is built from that."""
