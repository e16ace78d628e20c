import numpy as np
import polars as pl
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from recs_core import InputError, Retriever, load, save
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.retrieval.generators import Custom, Model
from recs_core.retrieval.merges import Single
from recs_core.retriever.recipe import Recipe

CODE = """\
import numpy as np

class Mine:
    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, train):
        return {"scores": self.sign * np.array([1, 2, np.nan, 3])}

    def score(self, model, users):
        return np.tile(model["scores"], (users.n_users, 1))
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "own_generator.py").write_text(CODE)
    return tmp_path / "own_generator.py"


@pytest.fixture
def serve(log):
    def retriever(source, **settings):
        train = log(u1="a", u2="b c d")
        model = Model.fit(Custom(source=source, **settings), train)
        plan = {5: Recipe(Single(members=("Mine",)))}
        return Retriever("Mine", plan, {"Mine": model}, train, ItemFilter())

    return retriever


def test_a_file_is_run_with_its_params_and_nan_leaves_an_item_out(file, serve):
    assert serve(f"{file}:Mine").retrieve("u1", 5).item_ids == ["d", "b"]
    assert serve(f"{file}:Mine", params={"sign": -1}).retrieve("u1", 5).item_ids == ["b", "d"]


def test_a_module_is_imported_and_may_serve_cold_users(file, serve, monkeypatch):
    monkeypatch.syspath_prepend(file.parent)
    assert serve("own_generator:Mine").retrieve("nobody", 5).item_ids == []
    cold = serve("own_generator:Mine", serves_cold_users=True)
    assert cold.retrieve("nobody", 5).item_ids == ["d", "b", "a"]
    assert Custom(source="own_generator:Mine").code() == file.read_bytes()


def test_an_edit_takes_effect(file, serve):
    serve(f"{file}:Mine")
    file.write_text(CODE.replace("sign=1", "sign=-1"))
    assert serve(f"{file}:Mine").retrieve("u1", 5).item_ids == ["b", "d"]


def test_an_export_carries_the_file(file, serve, tmp_path):
    save(serve(f"{file}:Mine"), tmp_path / "export")
    file.unlink()
    assert load(tmp_path / "export").retrieve("u1", 5).item_ids == ["d", "b"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.sign * ", "1 / 0 * ", r"ZeroDivisionError.*own_generator.py, line 8"),
        ("class Mine", "class Other", "no attribute 'Mine'"),
        ("class Mine:", "class Mine", "SyntaxError.*line 3"),
        ("np.nan", "None", "TypeError"),
        ('{"scores":', '{"self": self, "scores":', "fit must return"),
        ("(users.n_users, 1)", "(users.n_users, 2)", r"shape \(2, 8\)"),
    ],
)
def test_a_fault_in_the_code_is_an_input_error_that_points_to_it(file, serve, old, new, message):
    file.write_text(CODE.replace(old, new))
    with pytest.raises(InputError, match=message):
        serve(f"{file}:Mine").retrieve("u1", 5)


@pytest.mark.parametrize("place", ["missing.py", "missing", "missing.module"])
def test_a_missing_source_is_named(place):
    with pytest.raises(InputError, match=f"cannot find '{place}'"):
        Custom(source=f"{place}:Mine").code()


@pytest.mark.filterwarnings("ignore:Method expects CSR")
@pytest.mark.parametrize(
    ("name", "algorithm", "params"),
    [
        ("cosine", CosineRecommender, {"K": 30}),
        ("als", AlternatingLeastSquares, {"factors": 4, "random_state": 1, "num_threads": 1}),
    ],
)
def test_the_adapter_gives_the_lists_of_implicit(random_log, unpack, name, algorithm, params):
    train = random_log(40, 30, 300)
    matrix, source = csr_matrix(train.matrix, copy=True), "recs_core.implicit_adapter:Implicit"
    with threadpool_limits(1):
        theirs = algorithm(**params)
        theirs.fit(matrix, show_progress=False)
        ours = Model.fit(Custom(source=source, params={"model": name, **params}), train)
    expected, _ = theirs.recommend(np.arange(40), matrix, N=5)
    histories = Requests.of_users(train, pl.Series([*train.user_ids, "nobody"]))
    assert unpack(ours.rank(train, histories, ItemFilter(), 5)) == [*expected.tolist(), []]
