"""A real PostgreSQL on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from adbc_driver_postgresql import dbapi

PASSWORD = "s3same door"
_IN_URL = PASSWORD.replace(" ", "%20")


class Postgres:
    def __init__(self, port):
        self.without_password = f"postgresql://shop@127.0.0.1:{port}/postgres"
        self.address = self.without_password.replace("shop@", f"shop:{_IN_URL}@")

    def execute(self, statement):
        with dbapi.connect(self.address, autocommit=True) as db, db.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if statement.startswith("SELECT") else None

    def write(self, table, frame):
        with dbapi.connect(self.address, autocommit=True) as db, db.cursor() as cursor:
            cursor.adbc_ingest(table, frame.to_arrow(), mode="replace")


@contextmanager
def postgres(port):
    """The server refuses to run as root."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    programs, user = Path(found[0]).parent, "nobody" if os.getuid() == 0 else None
    with TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *options):
            command = [programs / program, "-D", "data", *options]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "shop", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
