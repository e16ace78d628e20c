"""`recs-bench init --example`: a generated shop to try everything on."""

from pathlib import Path

from pipelines.example import visitors
from recs_core.atomic import write_whole
from recs_core.errors import InputError

_DAYS = 70
_OUT_OF_STOCK = "sku\n7\n58\n"


def write_example(config: Path) -> list[Path]:
    """Beside the settings. It replaces no file."""
    here = Path(__file__).parent
    orders = [row for day in range(_DAYS) for row in visitors.orders_of(day)]
    texts = {
        "orders.csv": visitors.as_csv([visitors.COLUMNS, *orders]),
        "products.csv": visitors.as_csv(_products()),
        "customers.csv": visitors.as_csv(_customers()),
        "out_of_stock.txt": _OUT_OF_STOCK,
        "visitors.py": (here / "visitors.py").read_text("utf-8"),
        config.name: (here / "benchmark.toml").read_text("utf-8"),
    }
    files = {config.with_name(name): text for name, text in texts.items()}
    if taken := [path for path in files if path.exists()]:
        raise InputError(f"{taken[0]} exists. Write the example into an empty folder.")
    for path, text in files.items():
        write_whole(path, text.encode())
    return list(files)


def _products() -> list[visitors.Row]:
    rows: list[visitors.Row] = [("sku", "title", "category", "list_price")]
    for item in range(visitors.ITEMS):
        category = visitors.CATEGORIES[visitors.category_of(item)]
        rows.append((item, visitors.title_of(item), category, visitors.price_of(item)))
    return [*rows, (visitors.POSTAGE, "Postage", "Fees", visitors.POSTAGE_PRICE)]


def _customers() -> list[visitors.Row]:
    rows = [(each, visitors.country_of(each)) for each in range(visitors.CUSTOMERS)]
    return [("CustomerID", "Country"), *rows]
