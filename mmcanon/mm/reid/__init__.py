"""Re-identification: CLIP-ReIdent (Habel, Deuser and Oswald, 2022), its data sets, its scores and search."""

from ._clip_reident import AverageEmbeddingTTA, ClipReIdent
from ._datasets import DeepSportradar, Market1501
from ._identity_folders import IdentityFolders
from ._open_clip_tower import OpenClipTower
from ._pairs import PairBatchSampler, PairPreprocessor
from ._ranking_metric import RankingMetric
from ._search import KeptFeatures, Search
