import numpy as np

from recs_core.retrieval.racing import best_of, is_clearly_behind, rounds


def test_rounds_double_and_take_each_user_once():
    groups = rounds(1600)
    assert [group.sum() for group in groups] == [200, 200, 400, 800]
    assert (sum(groups) == 1).all()
    assert len(rounds(300)) == 1


def test_an_equal_option_is_seldom_dropped_and_a_worse_one_mostly():
    random = np.random.default_rng(0)

    def dropped(recall):
        draws = (random.random((2, 200)) < [[recall], [0.4]] for _ in range(500))
        return np.mean([is_clearly_behind(*draw.astype(float)) for draw in draws])

    assert dropped(0.4) < 0.02
    assert dropped(0.2) > 0.9


def test_halving_finds_the_best_and_spends_little_on_the_rest():
    spent = []

    def score(users, option):
        spent.append(users)
        return np.full(users, option / 10)

    assert best_of([3, 1, 7, 5, 2, 4, 0, 6], [10, 10, 20, 40], score) == (7, 0.7)
    assert sum(spent) == 8 * 10 + 4 * 10 + 2 * 20 + 40
