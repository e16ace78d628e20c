"""The kinds of generator."""

from recs_core.retrieval.generators.als import ALS
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.generators.bm25 import BM25
from recs_core.retrieval.generators.buy_again import BuyAgain
from recs_core.retrieval.generators.co_occurrence import CoOccurrence
from recs_core.retrieval.generators.co_visitation import CoVisitation
from recs_core.retrieval.generators.content import Content
from recs_core.retrieval.generators.custom import Custom
from recs_core.retrieval.generators.ease import EASE
from recs_core.retrieval.generators.graph_filter import GraphFilter
from recs_core.retrieval.generators.imported import Imported
from recs_core.retrieval.generators.item_knn import ItemKNN
from recs_core.retrieval.generators.most_popular import MostPopular
from recs_core.retrieval.generators.next_item import NextItem
from recs_core.retrieval.generators.rp3beta import RP3Beta
from recs_core.retrieval.generators.segment_popular import SegmentPopular
from recs_core.retrieval.generators.sequence import Sequence
from recs_core.retrieval.generators.trending import Trending
from recs_core.retrieval.generators.walk import Walk
from recs_core.settings import Registry

GENERATORS = Registry[Generator](
    "generator",
    "kind",
    [
        MostPopular,
        EASE,
        ItemKNN,
        BM25,
        RP3Beta,
        GraphFilter,
        CoOccurrence,
        CoVisitation,
        Walk,
        NextItem,
        ALS,
        Trending,
        BuyAgain,
        Content,
        SegmentPopular,
        Sequence,
        Custom,
        Imported,
    ],
)

__all__ = ["GENERATORS", "Custom", "Generator", "Imported", "Model", "MostPopular"]
