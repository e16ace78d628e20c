import pytest

from recs_core.errors import InputError
from recs_core.reading.files import read_lists


@pytest.mark.parametrize(
    "content",
    [
        "user_id,item_id,rank,score\nu,a,10,9\nv,c,1,0\nu,b,9,1\nu,a,11,0\n",
        "user,item,score\nu,a,-1\nu,b,10\nv,c,0\nu,a,9\n",
        "user,item\nu,b\nv,c\nu,a\nu,a\n",
        "u Q0 a 2 0.5 run\nu Q0 b 1 0.9 run\nu Q0 a 3 0.1 run\nv Q0 c 1 1 run\n",
        "u\tQ0\ta\t0\t0.5\trun\nu\tQ0\tb\t0\t0.9\trun\nu\tQ0\ta\t0\t0.1\trun\nv\tQ0\tc\t0\t1\trun\n",
    ],
)
def test_lists_come_best_first_with_their_repeats(save, content):
    assert read_lists(save(content)).rows() == [("u", "b"), ("u", "a"), ("u", "a"), ("v", "c")]


def test_ids_are_percent_decoded_in_trec_runs_only(save):
    assert read_lists(save("a%20b Q0 5%25 1 1 run\n")).rows() == [("a b", "5%")]
    assert read_lists(save("user,item\na%20b,5%25\n")).rows() == [("a%20b", "5%25")]


def test_punctuation_in_a_trec_run_belongs_to_its_ids(save):
    assert read_lists(save('a,b Q0 "c|d" 1 1 run\n')).rows() == [("a,b", '"c|d"')]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,rank\nu,a,1\nu,b,\n", "line 3.*empty rank"),
        ("user,item,score\nu,a,high\n", "line 2: 'high'"),
        ("1,2,3\n", "a rank cannot be told from a score"),
        ("user,rank\n1,1\n", "cannot tell the item"),
    ],
)
def test_unusable_lists_are_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_lists(save(content))
